"""The syntactic monoid of a regular language: the maps that words make on its minimal automaton.

Each word sends every state to some state, and concatenating words composes these maps. The finite
set of all such maps decides properties that predict which models can learn the language: whether
it is star-free, its dot-depth, and whether its groups are solvable. `describe` reports them.
"""

import dataclasses

import numpy as np

from jflt.languages.automata.tables import Table

MAX_ELEMENTS = 20_000
MAX_ELEMENTS_FOR_DOT_DEPTH = 6_000  # That test needs the whole table of products.
_MAX_ENTRIES = 20_000_000  # This bounds elements times states.
_MAX_PRODUCTS = 2_000_000  # This bounds elements times generators.


@dataclasses.dataclass(frozen=True)
class Monoid:
    """A monoid of maps on the states of an automaton.

    Attributes:
        maps: int [elements, states]. Where an element sends each state. Element 0 is the identity.
        times_generator: int [elements, generators]. The element that results from applying an
            element and then a generator, which is the map of one symbol. This is the Cayley graph.
    """

    maps: np.ndarray
    times_generator: np.ndarray

    @classmethod
    def generated(cls, generators: np.ndarray, limit: int) -> "Monoid | None":
        """Closes the maps [generators, states] under composition, or returns None past `limit`."""
        elements = [np.arange(generators.shape[1], dtype=generators.dtype)]
        numbers, products = {elements[0].tobytes(): 0}, []
        for element in elements:  # The list grows as new elements are found.
            row = []
            for product in generators[:, element]:
                row.append(numbers.setdefault(product.tobytes(), len(elements)))
                if row[-1] == len(elements):
                    elements.append(product.copy())
            products.append(row)
            if len(elements) > limit:
                return None
        return cls(np.array(elements), np.array(products))

    @classmethod
    def of(cls, table: Table) -> "Monoid | None":
        """Returns the syntactic monoid of a minimal automaton, or None if it is past the limits."""
        generators = np.unique(table.arcs.T.astype(np.int16), axis=0)
        limit = min(MAX_ELEMENTS, _MAX_ENTRIES // len(table.arcs), _MAX_PRODUCTS // len(generators))
        return cls.generated(generators, limit)

    def is_aperiodic(self) -> bool:
        """Says whether no element moves states in a cycle.

        By Schützenberger's theorem, that holds exactly if the language is star-free.
        """
        # A power above the number of states takes every state into a cycle of its element.
        # That cycle is a single state if applying the element once more changes nothing.
        power = self.maps
        for _ in range(self.maps.shape[1].bit_length()):
            power = np.take_along_axis(power, power, axis=1)
        return bool((np.take_along_axis(self.maps, power, axis=1) == power).all())

    def has_solvable_groups(self) -> bool:
        """Says whether every group inside the monoid is solvable.

        It is enough to test the maximal subgroups. Each consists of the maps that permute one image
        and merge the same states.
        """
        groups: dict[bytes, list[np.ndarray]] = {}
        for element in self.maps:
            image, first, ranks = np.unique(element, return_index=True, return_inverse=True)
            if len(set(ranks[image].tolist())) == len(image):  # The map permutes its image.
                key = image.tobytes() + first[ranks].tobytes()
                groups.setdefault(key, []).append(ranks[image].astype(np.int16))
        return all(_is_solvable(np.array(group)) for group in groups.values())

    def has_dot_depth_one(self) -> bool | None:
        """Says whether the dot-depth is at most 1, or returns None if the monoid is past the limit.

        It tests Knast's identity (1983) on the non-empty words. Call a and b linked if some
        idempotent f has af = a and fb = b. The identity says that for regular a and b linked both
        ways, ab depends only on the R-class of a and the L-class of b.

        An element f is idempotent if ff = f. Two elements are in one R-class if each is the other
        times something on the right, and L-classes are the same on the left. An element is regular
        if its R-class holds an idempotent.
        """
        if not self.is_aperiodic():
            return False
        if len(self.maps) > MAX_ELEMENTS_FOR_DOT_DEPTH:
            return None
        product, semigroup = self._products(), np.unique(self.times_generator)
        idempotents = semigroup[product[semigroup, semigroup] == semigroup]
        r_class = _components(self.times_generator)
        l_class = _components(product[self.times_generator[0]].T)
        regular = semigroup[np.isin(r_class[semigroup], r_class[idempotents])]
        keeps_on_right = product[np.ix_(regular, idempotents)] == regular[:, None]
        keeps_on_left = product[np.ix_(idempotents, regular)] == regular
        linked = keeps_on_right.astype(np.float32) @ keeps_on_left.astype(np.float32) > 0
        linked &= linked.T
        for one_class in np.unique(r_class[regular]):
            rows = np.flatnonzero(r_class[regular] == one_class)
            row, column = np.nonzero(linked[rows])
            values, classes = product[regular[rows[row]], regular[column]], l_class[regular[column]]
            # Keep one product for each L-class, and see whether all the others equal it.
            by_class = np.empty(len(product), values.dtype)
            by_class[classes] = values
            if (by_class[classes] != values).any():
                return False
        return True

    def _products(self) -> np.ndarray:
        """Returns [a, b]: the element that applies a and then b.

        If b is a shorter element times a generator, its column follows from that element's.
        """
        size, generators = self.times_generator.shape
        columns = np.empty((size, size), np.int16)
        columns[0] = np.arange(size)
        elements, first_places = np.unique(self.times_generator, return_index=True)
        for element, place in zip(elements, first_places, strict=True):
            if element:
                shorter, generator = divmod(place, generators)
                columns[element] = self.times_generator[columns[shorter], generator]
        return columns.T


def _components(arcs: np.ndarray) -> np.ndarray:
    """Returns the strongly connected component of each row of a Cayley graph."""
    from scipy.sparse import csgraph, csr_array  # It is slow to import.

    sources = np.repeat(np.arange(len(arcs)), arcs.shape[1])
    graph = csr_array((np.ones(arcs.size), (sources, arcs.ravel())), shape=(len(arcs),) * 2)
    return csgraph.connected_components(graph, connection="strong")[1]


def _is_solvable(group: np.ndarray) -> bool:
    """Says whether a group of permutations, [elements, points], is solvable.

    It follows the derived series, and stops early as every group of order under 60 is solvable.
    """
    while len(group) >= 60:
        generators, _ = _generate(group)
        inverses = np.argsort(group, axis=1)
        commutators = [
            np.take_along_axis(inverses, np.argsort(generator)[group[:, generator]], axis=1)
            for generator in generators
        ]
        _, derived = _generate(np.concatenate(commutators).astype(group.dtype))
        if len(derived) == len(group):
            return False
        group = derived
    return True


def _generate(permutations: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Returns a few of the permutations that generate them all, and the whole group."""
    generators: list[np.ndarray] = []
    known: set[bytes] = set()
    for permutation in permutations:
        if permutation.tobytes() not in known:
            generators.append(permutation)
            group = Monoid.generated(np.array(generators), MAX_ELEMENTS)
            assert group is not None  # It lies within a monoid that met the limit.
            known = {element.tobytes() for element in group.maps}
    elements = np.frombuffer(b"".join(sorted(known)), permutations.dtype)
    return generators, elements.reshape(len(known), -1)
