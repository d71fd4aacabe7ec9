"""Deal sorted-out samples to any number of children, each with a store of its own.

Every child gets every sample that was set aside, at the child's share of its weight. These copies
can grow exponentially with depth, so a child has room only for its share, by weight, of
`most_samples`. Past that, light copies of one class are pooled: one of them, drawn in proportion to
its weight, takes the weight of all. The weights of a child's classes stay exact.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libcpp.algorithm cimport sort
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from fastml._kernels.containers cimport refill
from fastml._kernels.growth.branches cimport Branches
from fastml._kernels.growth.problem cimport AHEAD, Problem, Region, Sample
from fastml._kernels.growth.regions cimport ClassTally, summarise
from fastml._kernels.random cimport next_random

cdef cppclass Store:
    vector[Sample] samples
    vector[double] distances

cdef cppclass Child:
    Region region
    Store store

cdef cppclass Dealer:
    vector[Child] children  # of the last split; the first holds the samples that were set aside
    vector[pair[double, int32_t]] by_weight
    vector[Sample] pools  # for each stat


cdef inline void hand_over(Store* source, Store* target) noexcept nogil:
    """Free what `target` holds, and move `source` there. Pointers into it stay good."""
    cdef Store old
    old.samples.swap(target.samples)
    old.distances.swap(target.distances)
    target.samples.swap(source.samples)
    target.distances.swap(source.distances)


cdef inline int _pool(
    vector[Sample]* gaps, double lightest, vector[Sample]* pools, uint64_t* state
) except -1 nogil:
    """Pool the samples that weigh less than `lightest`, into ones that do not."""
    cdef Sample* samples = gaps.data()
    cdef Sample* pool
    cdef Sample sample
    cdef size_t i, kept = 0
    for i in range(gaps.size()):
        sample, pool = samples[i], pools.data() + samples[i].stat
        if sample.weight < lightest:
            pool.weight += sample.weight
            if <double>(next_random(state) >> 11) / (1ULL << 53) * pool.weight < sample.weight:
                pool.row, pool.stat = sample.row, sample.stat
            if pool.weight < lightest:
                continue
            sample = pool[0]
            pool.weight = 0
        samples[kept] = sample
        kept += 1
    for i in range(pools.size()):
        pool = pools.data() + i
        if pool.weight:
            samples[kept] = pool[0]
            pool.weight = 0
            kept += 1
    gaps.resize(kept)
    return 0


cdef inline int _share_gaps(
    const Problem* problem, const Region* region, const Branches* branches, Dealer* dealer,
    uint64_t* state,
) except -1 nogil:
    """The heaviest child goes first, so that each pools only what the last one kept."""
    cdef vector[Sample]* gaps = &dealer.children[0].store.samples
    cdef vector[Sample]* samples
    cdef double known = 0, share, room, n_gaps = gaps.size()
    cdef int32_t branch
    cdef size_t i, turn
    cdef Sample part
    dealer.by_weight.clear()
    refill(&dealer.pools, region.n_stats, Sample(0, 0, 0))
    for branch in range(1, branches.count + 1):
        dealer.by_weight.push_back(pair[double, int32_t](-branches.weights[branch], branch))
        known += branches.weights[branch]
    sort(dealer.by_weight.begin(), dealer.by_weight.end())
    for turn in range(dealer.by_weight.size()):
        branch = dealer.by_weight[turn].second
        samples, share = &dealer.children[branch].store.samples, branches.weights[branch] / known
        room = problem.most_samples * (share * region.weight / problem.weight) - samples.size()
        room = max(room, share * n_gaps)
        if gaps.size() > room:
            _pool(gaps, branches.weights[0] / room, &dealer.pools, state)
        samples.reserve(samples.size() + gaps.size() + AHEAD)
        for i in range(gaps.size()):
            part = gaps[0][i]
            part.weight *= share
            if part.weight > 0:
                samples.push_back(part)
    return 0


cdef inline int deal(
    const Problem* problem, const Region* region, const Branches* branches, ClassTally* tally,
    Dealer* dealer,
) except -1 nogil:
    """Make and summarise `dealer.children`, one for each branch."""
    cdef const int32_t* of_sample = branches.of_sample.const_data()
    cdef uint64_t state = ~region.seed
    cdef int64_t i
    dealer.children.clear()
    dealer.children.resize(branches.count + 1)
    cdef Child* child
    cdef Child* children = dealer.children.data()
    for i in range(region.count):
        children[of_sample[i]].region.count += 1
    for i in range(branches.count + 1):
        children[i].store.samples.reserve(children[i].region.count + AHEAD)
    for i in range(region.count):
        children[of_sample[i]].store.samples.push_back(region.samples[i])
    if children[0].region.count:
        _share_gaps(problem, region, branches, dealer, &state)
    for i in range(1, branches.count + 1):
        child = children + i
        child.region.count = child.store.samples.size()
        child.store.samples.resize(child.region.count + AHEAD)
        child.store.distances.resize(0 if problem.n_classes else child.region.count)
        child.region.samples = child.store.samples.data()
        child.region.distances = child.store.distances.data()
        child.region.depth, child.region.n_classes = region.depth + 1, region.n_classes
        child.region.seed = next_random(&state)
        summarise(problem, &child.region, tally)
    return 0
