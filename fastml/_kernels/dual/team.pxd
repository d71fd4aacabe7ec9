"""Share one thread's short loops with any others that come to help.

The leader never waits for a helper to arrive, only for the parts that helpers have claimed. Loops
follow each other faster than a sleeping thread wakes, so a helper watches for a while first.
"""

from libc.stdint cimport int32_t, int64_t
from libcpp.atomic cimport atomic
from libcpp.mutex cimport mutex, unique_lock

from fastml._kernels.dual.lines cimport Scratch
from fastml._kernels.simd cimport RELAXED, atomic_load

cdef extern from "<condition_variable>" namespace "std" nogil:
    cdef cppclass condition_variable:
        void wait(unique_lock[mutex]&)
        void notify_all()

cdef extern from "<thread>" nogil:
    void give_way "std::this_thread::yield"()

cdef enum:
    WATCHES = 2000  # about a millisecond

ctypedef int (*Task)(void* context, Py_ssize_t part, Scratch* scratch) except -1 nogil

cdef cppclass Team:
    mutex lock
    condition_variable changed
    Task task
    void* context
    Py_ssize_t n_parts, n_claimed
    atomic[int64_t] n_done, n_loops
    bint is_over
    const int32_t* stop
    Scratch scratch  # the leader's


cdef inline bint is_stopped(const Team* team) noexcept nogil:
    return atomic_load(team.stop, RELAXED)


cdef inline int _take_parts(Team* team, Scratch* scratch) except -1 nogil:
    cdef Py_ssize_t part
    while True:
        team.lock.lock()
        part = team.n_claimed if team.n_claimed < team.n_parts else -1
        team.n_claimed += part >= 0
        team.lock.unlock()
        if part < 0:
            return 0
        try:
            team.task(team.context, part, scratch)
        finally:
            team.n_done.fetch_add(1)


cdef inline int share(Team* team, Task task, void* context, Py_ssize_t n_parts) except -1 nogil:
    """Run `task` on each part, and return when all are done."""
    if n_parts == 1:
        return task(context, 0, &team.scratch)
    team.lock.lock()
    team.task, team.context, team.n_parts, team.n_claimed = task, context, n_parts, 0
    team.n_done.store(0)
    team.n_loops.fetch_add(1)
    team.lock.unlock()
    team.changed.notify_all()
    _take_parts(team, &team.scratch)
    while team.n_done.load() < n_parts:
        give_way()
    return 0


cdef inline int assist(Team* team) except -1 nogil:
    """Take parts until the team is dismissed."""
    cdef Scratch scratch
    cdef unique_lock[mutex] hold
    cdef int64_t seen = 0
    while True:
        for _ in range(WATCHES):
            if team.n_loops.load() != seen:
                break
            give_way()
        hold = unique_lock[mutex](team.lock)
        while team.n_loops.load() == seen:
            team.changed.wait(hold)
        if team.is_over:
            return 0
        seen = team.n_loops.load()
        hold.unlock()
        _take_parts(team, &scratch)


cdef inline void dismiss(Team* team) noexcept nogil:
    team.lock.lock()
    team.is_over = True
    team.n_loops.fetch_add(1)
    team.lock.unlock()
    team.changed.notify_all()
