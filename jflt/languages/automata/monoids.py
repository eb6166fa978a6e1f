"""The syntactic monoid of a regular language: the maps that words make on its minimal automaton."""

import dataclasses

import numpy as np

from jflt.languages.automata.tables import Table

MAX_ELEMENTS = 20_000
MAX_ELEMENTS_FOR_DOT_DEPTH = 6_000  # it needs the whole table of products
_MAX_ENTRIES = 20_000_000  # elements times states
_MAX_PRODUCTS = 2_000_000  # elements times generators


@dataclasses.dataclass(frozen=True)
class Monoid:
    maps: np.ndarray  # [element, state]; element 0 is the identity
    times_generator: np.ndarray  # [element, generator]

    @classmethod
    def generated(cls, generators: np.ndarray, limit: int) -> "Monoid | None":
        elements = [np.arange(generators.shape[1], dtype=generators.dtype)]
        numbers, products = {elements[0].tobytes(): 0}, []
        for element in elements:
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
        """Gives None if the monoid is past the limits."""
        generators = np.unique(table.arcs.T.astype(np.int16), axis=0)
        limit = min(MAX_ELEMENTS, _MAX_ENTRIES // len(table.arcs), _MAX_PRODUCTS // len(generators))
        return cls.generated(generators, limit)

    def is_aperiodic(self) -> bool:
        """No element cycles any states. By Schützenberger's theorem, the language is star-free."""
        power = self.maps
        for _ in range(self.maps.shape[1].bit_length()):
            power = np.take_along_axis(power, power, axis=1)
        return bool((np.take_along_axis(self.maps, power, axis=1) == power).all())

    def has_solvable_groups(self) -> bool:
        """A maximal subgroup is the maps that permute one image, and merge the same states."""
        groups: dict[bytes, list[np.ndarray]] = {}
        for element in self.maps:
            image, first, ranks = np.unique(element, return_index=True, return_inverse=True)
            if len(set(ranks[image].tolist())) == len(image):
                key = image.tobytes() + first[ranks].tobytes()
                groups.setdefault(key, []).append(ranks[image].astype(np.int16))
        return all(_is_solvable(np.array(group)) for group in groups.values())

    def has_dot_depth_one(self) -> bool | None:
        """Tests Knast's identity (1983) on the non-empty words, or gives None past the limit.

        Call a and b linked if some idempotent f has af = a and fb = b. The identity says that for
        regular a and b linked both ways, ab depends only on the R-class of a and the L-class of b.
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
            by_class = np.empty(len(product), values.dtype)
            by_class[classes] = values
            if (by_class[classes] != values).any():
                return False
        return True

    def _products(self) -> np.ndarray:
        """Tabulates a, then b. A column follows from that of b's word less its last symbol."""
        size, generators = self.times_generator.shape
        columns = np.empty((size, size), np.int16)
        columns[0] = np.arange(size)
        for element, place in zip(*np.unique(self.times_generator, return_index=True), strict=True):
            if element:
                columns[element] = self.times_generator[
                    columns[place // generators], place % generators
                ]
        return columns.T


def _components(arcs: np.ndarray) -> np.ndarray:
    """Gives the strongly connected component of each row of a Cayley graph."""
    from scipy.sparse import csgraph, csr_array  # slow to import

    sources = np.repeat(np.arange(len(arcs)), arcs.shape[1])
    graph = csr_array((np.ones(arcs.size), (sources, arcs.ravel())), shape=(len(arcs),) * 2)
    return csgraph.connected_components(graph, connection="strong")[1]


def _is_solvable(group: np.ndarray) -> bool:
    """Follows the derived series. Every group of order under 60 is solvable."""
    while len(group) >= 60:
        generators, _ = _generate(group)
        inverses = np.argsort(group, axis=1)
        commutators = [
            np.take_along_axis(inverses, np.argsort(g)[group[:, g]], axis=1) for g in generators
        ]
        _, derived = _generate(np.concatenate(commutators).astype(group.dtype))
        if len(derived) == len(group):
            return False
        group = derived
    return True


def _generate(permutations: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Gives a few of the permutations that generate them all, and the group that they generate."""
    generators: list[np.ndarray] = []
    known: set[bytes] = set()
    for permutation in permutations:
        if permutation.tobytes() not in known:
            generators.append(permutation)
            group = Monoid.generated(np.array(generators), MAX_ELEMENTS)
            assert group is not None  # it lies within a monoid that met the limit
            known = {element.tobytes() for element in group.maps}
    return generators, np.frombuffer(b"".join(sorted(known)), permutations.dtype).reshape(
        len(known), -1
    )
