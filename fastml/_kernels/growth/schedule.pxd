"""Share the growth of one tree among any number of threads.

The largest nodes are searched in parts, by columns. Smaller ones are a task each, and a small
enough one is grown into a whole subtree by one thread. How work is divided depends on the data
alone, so the tree does not depend on the threads. With a limit on leaves, searched nodes wait
until no task is open, and the one with the highest gain is split next.
"""

from libc.stdint cimport INT64_MAX, int64_t
from libcpp.deque cimport deque
from libcpp.mutex cimport mutex, unique_lock
from libcpp.pair cimport pair
from libcpp.queue cimport priority_queue
from libcpp.vector cimport vector

from fastml._kernels.containers cimport enqueue
from fastml._kernels.growth.choice cimport offer
from fastml._kernels.growth.dealing cimport Store, hand_over
from fastml._kernels.growth.pieces cimport (
    Piece, Worker, add_dealt, add_leaf, add_split, grow_subtree, is_worthwhile, may_split,
    search_node, set_thresholds,
)
from fastml._kernels.growth.problem cimport Problem, Region, Split, is_stopped, tolerance
from fastml._kernels.growth.search cimport count_parts
from fastml._kernels.growth.twigs cimport add_twig, is_twig
from fastml._kernels.simd cimport RELAXED, atomic_add

cdef extern from "<condition_variable>" namespace "std" nogil:
    cdef cppclass condition_variable:
        void wait(unique_lock[mutex]&)
        void notify_all()

cdef enum:
    SUBTREES = 32  # a subtree has at most this fraction of the rows, so threads finish together
    PARTED = 4  # a node with at least this fraction of the rows may be all there is to do
    FEWEST_SHARED = 256  # rows; a smaller node is not worth a task

cdef enum Stage:
    SUBTREE
    SEARCH
    SPLIT

cdef cppclass Task:
    Region region
    Store store
    Stage stage
    int n_claimed, n_searched
    vector[Split] parts
    Piece piece
    int64_t first_child, end_child  # a range of the tasks
    int64_t place  # the lower wins a tie of gains

ctypedef Task* TaskPointer
ctypedef pair[int64_t, TaskPointer] BySize
ctypedef pair[pair[double, int64_t], TaskPointer] ByGain

cdef cppclass Schedule:
    mutex lock
    condition_variable changed
    deque[Task] tasks  # the root is first
    priority_queue[BySize] ready
    priority_queue[ByGain] searched
    int64_t n_open, n_leaves, n_rows
    bint is_shared, is_over
    int64_t* progress  # rows that have reached their leaves


cdef inline Task* add_task(
    const Problem* problem, Schedule* schedule, const Region* region
) except NULL nogil:
    """Queue a new node. The caller holds the lock, or is alone."""
    schedule.tasks.resize(schedule.tasks.size() + 1)
    cdef Task* task = &schedule.tasks.back()
    cdef bint is_large = schedule.is_shared and (
        region.count > max(schedule.n_rows // SUBTREES, FEWEST_SHARED)
    )
    task.region, task.first_child, task.end_child = region[0], 0, 0
    task.place = schedule.tasks.size() if problem.deals else region.start
    task.n_claimed = task.n_searched = 0
    task.stage = SUBTREE
    if may_split(problem, region) and (is_large or problem.max_leaf_nodes < INT64_MAX):
        task.stage = SEARCH
        task.parts.resize(
            count_parts(problem) if is_large and region.count > schedule.n_rows // PARTED else 1
        )
    enqueue(&schedule.ready, BySize(region.count, task))
    schedule.n_open += 1
    return task


cdef inline void _free_store(Task* task) noexcept nogil:
    cdef Store nothing
    hand_over(&nothing, &task.store)


cdef inline void _retire(const Problem* problem, Schedule* schedule, Task* task) noexcept nogil:
    """Count a task's rows as having reached their leaves."""
    cdef double share = task.region.weight / problem.weight
    cdef int64_t n_rows = <int64_t>(share * schedule.n_rows)
    atomic_add(schedule.progress, n_rows if problem.is_fractional else task.region.count, RELAXED)
    _free_store(task)


cdef inline int _split(
    const Problem* problem, Schedule* schedule, Task* task, Worker* worker, unique_lock[mutex]* hold
) except -1 nogil:
    cdef Region left, right
    cdef Task* child
    cdef size_t branch
    hold.unlock()
    if is_twig(problem, &task.region, &task.parts[0]):
        add_twig(problem, &task.region, &task.parts[0], &worker.tally, &task.piece)
        _retire(problem, schedule, task)
        hold.lock()
        return 0
    if problem.deals:
        add_dealt(problem, &task.region, &task.parts[0], worker, &task.piece)
        _free_store(task)
    else:
        add_split(problem, &task.region, &task.parts[0], &worker.tally, &task.piece, &left, &right)
    set_thresholds(problem, &task.piece)
    hold.lock()
    task.first_child = schedule.tasks.size()
    if problem.deals:
        for branch in range(1, worker.dealer.children.size()):
            child = add_task(problem, schedule, &worker.dealer.children[branch].region)
            hand_over(&worker.dealer.children[branch].store, &child.store)
    else:
        add_task(problem, schedule, &left)
        add_task(problem, schedule, &right)
    task.end_child = schedule.tasks.size()
    return 0


cdef inline int _close_as_leaf(
    const Problem* problem, Schedule* schedule, Task* task, Worker* worker
) except -1 nogil:
    add_leaf(problem, &task.region, &worker.tally, &task.piece)
    _retire(problem, schedule, task)
    return 0


cdef inline int _search(
    const Problem* problem, Schedule* schedule, Task* task, int part, Worker* worker,
    unique_lock[mutex]* hold,
) except -1 nogil:
    """Search one part; true if that was the last, and so the task is done."""
    cdef Split* best = &task.parts[0]
    cdef int n_parts = task.parts.size()
    cdef double gain, span
    hold.unlock()
    search_node(problem, &task.region, worker, &task.piece, part, n_parts, best + part)
    hold.lock()
    task.n_searched += 1
    if task.n_searched < n_parts or is_stopped(problem):
        return False
    for part in range(1, n_parts):
        offer(best, best + part, tolerance(&task.region))
    if not is_worthwhile(problem, &task.region, best):
        _close_as_leaf(problem, schedule, task, worker)
    elif problem.max_leaf_nodes == INT64_MAX:
        _split(problem, schedule, task, worker, hold)
    else:
        span = task.region.span / schedule.tasks.front().region.span
        gain = best.gain * span * span
        enqueue(&schedule.searched, ByGain(pair[double, int64_t](gain, -task.place), task))
    return True


cdef inline int _choose_next(
    const Problem* problem, Schedule* schedule, Worker* worker
) except -1 nogil:
    """Queue the best searched node whose children fit the limit, and close any better ones."""
    cdef Task* task
    while not schedule.searched.empty():
        task = schedule.searched.top().second
        schedule.searched.pop()
        if schedule.n_leaves - 1 + task.parts[0].n_children <= problem.max_leaf_nodes:
            task.stage = SPLIT
            schedule.n_leaves += task.parts[0].n_children - 1
            schedule.n_open += 1
            enqueue(&schedule.ready, BySize(task.region.count, task))
            break
        _close_as_leaf(problem, schedule, task, worker)
    return 0


cdef inline int run_tasks(
    const Problem* problem, Schedule* schedule, Worker* worker
) except -1 nogil:
    """Work until the tree is grown. However this ends, the caller must `dismiss` the others."""
    cdef unique_lock[mutex] hold = unique_lock[mutex](schedule.lock)
    cdef Task* task
    cdef bint is_done
    while schedule.n_open and not (schedule.is_over or is_stopped(problem)):
        if schedule.ready.empty():
            schedule.changed.wait(hold)
            continue
        task, is_done = schedule.ready.top().second, True
        task.n_claimed += 1
        if task.stage != SEARCH or task.n_claimed == <int>task.parts.size():
            schedule.ready.pop()
        if task.stage == SEARCH:
            is_done = _search(problem, schedule, task, task.n_claimed - 1, worker, &hold)
        elif task.stage == SPLIT:
            _split(problem, schedule, task, worker, &hold)
        else:
            hold.unlock()
            grow_subtree(problem, task.region, &task.store, worker, &task.piece)
            _retire(problem, schedule, task)
            hold.lock()
        schedule.n_open -= is_done
        if schedule.n_open == 0:
            _choose_next(problem, schedule, worker)
        if not schedule.ready.empty():
            schedule.changed.notify_all()
    return 0


cdef inline void dismiss(Schedule* schedule) noexcept nogil:
    """Send home the threads that wait for work."""
    schedule.lock.lock()
    schedule.is_over = True
    schedule.lock.unlock()
    schedule.changed.notify_all()
