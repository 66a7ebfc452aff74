"""What the search settles before any tree is grown on all rows."""

from dataclasses import dataclass

from murena.compile.sums import Relation
from murena.learn.design import Design
from murena.mining.fetching import Categories
from murena.mining.population import Population
from murena.model.features import Feature


@dataclass(frozen=True)
class Recipe:
    """Variable n of the design is feature n. Under one recipe, every source of sums gives the same tree."""

    population: Population
    features: tuple[Feature, ...]
    design: Design

    @property
    def categories(self) -> list[Categories]:
        return [variable.categories for variable in self.design.variables]

    def relation(self, table: str) -> Relation:
        return Relation.of(table, self.design, self.population.classes, self.population.training)
