"""Growth of C++ containers that raises `MemoryError`.

Cython declares `vector.assign(count, value)` and `priority_queue.push` without `except +`, so a
failed allocation in either would abort the process.
"""

cdef extern from * nogil:
    """
    template <class Vector, class Value>
    inline void refill(Vector* vector, size_t count, Value value) { vector->assign(count, value); }

    template <class Queue, class Item>
    inline void enqueue(Queue* queue, Item item) { queue->push(item); }
    """
    void refill[Vector, Value](Vector* vector, size_t count, Value value) except +
    void enqueue[Queue, Item](Queue* queue, Item item) except +
