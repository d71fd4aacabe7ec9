"""A random order of the columns for each node, with O(1) steps and O(1) look-ups.

A tree shuffles its columns into places 0 to p - 1, for a prime p, and a node visits the places
start, start + step, start + 2 step, ... modulo p. Each node's order is thus a uniform shuffle, and
any two of its turns are independent of any other node's. A dense table takes the columns in turn;
a sparse one asks for the turns of the few that it holds, and so makes the same draw.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libcpp.vector cimport vector

from fastml._kernels.random cimport random_below

cdef cppclass Deck:
    vector[int32_t] columns  # at each place; some places hold numbers past the last column
    vector[int32_t] places  # of each column
    int32_t n_columns

cdef struct Draw:
    int64_t place, step, size
    int64_t n_left  # places still to visit
    int32_t wanted  # columns; the caller counts off only those that vary in the node


cdef inline bint _is_prime(int64_t number) noexcept nogil:
    cdef int64_t factor = 2
    while factor * factor <= number and number % factor:
        factor += 1
    return number >= 2 and factor * factor > number


cdef inline int shuffle(Deck* deck, int32_t n_columns, uint64_t seed) except -1 nogil:
    cdef int64_t i, j, size = n_columns
    while not _is_prime(size):
        size += 1
    deck.n_columns = n_columns
    deck.columns.resize(size)
    deck.places.resize(size)
    for i in range(size):
        j = random_below(&seed, i + 1)
        deck.columns[i] = deck.columns[j]
        deck.columns[j] = i
    for i in range(size):
        deck.places[deck.columns[i]] = i
    return 0


cdef inline Draw start_draw(const Deck* deck, uint64_t seed, int32_t wanted) noexcept nogil:
    cdef int64_t size = deck.columns.size(), place = random_below(&seed, size)
    return Draw(place, 1 + random_below(&seed, size - 1), size, size, wanted)


cdef inline bint next_column(const Deck* deck, Draw* draw, int32_t* column) noexcept nogil:
    """Take the next column in turn; false if none is left, or wanted."""
    while draw.n_left and draw.wanted:
        column[0] = deck.columns[draw.place]
        draw.place += draw.step - (draw.size if draw.place + draw.step >= draw.size else 0)
        draw.n_left -= 1
        if column[0] < deck.n_columns:
            return True
    return False


cdef inline int64_t inverse_step(const Draw* draw) noexcept nogil:
    """step^(p - 2), which by Fermat's little theorem undoes the step."""
    cdef int64_t inverse = 1, power = draw.step, exponent = draw.size - 2
    while exponent:
        if exponent & 1:
            inverse = inverse * power % draw.size
        power = power * power % draw.size
        exponent >>= 1
    return inverse


cdef inline int32_t turn_of(
    const Deck* deck, const Draw* draw, int64_t inverse, int32_t column
) noexcept nogil:
    return (deck.places[column] + draw.size - draw.place) * inverse % draw.size
