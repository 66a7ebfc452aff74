"""One run, from a survey of the database to a model."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from threadpoolctl import threadpool_limits

from murena.compile import probes, quoting
from murena.compile.features import feature_column
from murena.compile.training import DRAW
from murena.database.connection import Session
from murena.learn.design import MAX_POINTS
from murena.learn.sums import Rows
from murena.mining import search, warnings
from murena.mining.attributes import Attributes
from murena.mining.fetching import fetch
from murena.mining.learners import Learner
from murena.mining.population import Population, population_of
from murena.mining.recipe import Recipe
from murena.mining.residuals import ResidualViews
from murena.mining.sampling import DriverSampler, Sampler, ServerSampler, categories_of, memory_rows, server_design
from murena.mining.server_rows import ServerRows
from murena.mining.survey import Survey
from murena.mining.survey import survey as take_survey
from murena.mining.workspace import TABLE, Kept, Workspace
from murena.model.features import Feature, paths_of
from murena.model.model import Model
from murena.model.options import Options
from murena.model.wording import Wording

log = logging.getLogger("murena")

_FINE_BINS_UP_TO = 5000  # rows; above, half as many bins do as well and cost half as much
_SEARCH_SHARE, _BOOSTING_SHARE = 0.4, 0.6  # of a time limit, by when each must end


@dataclass(frozen=True)
class Mined:
    model: Model
    kept: list[Kept]

    @property
    def notes(self) -> tuple[str, ...]:
        return self.model.notes


def mine(session: Session, options: Options, stem: str | None, survey: Survey | None = None) -> Mined:
    """The feature table and the residual views get names that start with `stem`. Without one, nothing is written."""
    # murena's own threads share out the work, and BLAS's would only compete with them.
    with threadpool_limits(1, "blas"), ExitStack() as scratch:
        run = _Run(session, survey or take_survey(session, options), Workspace(session, stem), scratch)
        model = run.model()
    if any(run.survey.catalog.tables[table].row_security for table in run.tables):
        run.workspace.drop_all()  # a copy would show every reader the rows that this role saw
    return Mined(model, run.workspace.kept)


class _Run:
    def __init__(self, session: Session, survey: Survey, workspace: Workspace, scratch: ExitStack) -> None:
        self.session, self.survey, self.workspace, self._scratch = session, survey, workspace, scratch
        self.options, self._started = survey.options, time.monotonic()
        self.population: Population = population_of(session, survey)
        self.tables = {survey.scope.table}
        self._attributes = Attributes(session, survey, self.population)
        self._features: list[Feature] = []
        self._table: str | None = None
        self._cut_short = False

    def model(self) -> Model:
        options, population = self.options, self.population
        log.info("Mining %s training rows along %d paths", f"{population.rows:,}", len(self.survey.walk.spines))
        with _phase("search"):
            self._features = self._search()
        self.tables |= {arc.table for feature in self._features for path in paths_of(feature) for arc in path}
        with _phase("features"):
            recipe, sample = self._sample()
        log.info("Growing from %d features", len(self._features))
        with _phase("learning"):
            model = self._learner(recipe, sample).model()
        notes = [*self.survey.notes, *warnings.notes(self.survey, model, recipe, sample)]
        if self._cut_short:
            notes.append(
                f"The time limit of {options.time_limit:g} s ran out, so this is the best model found by then."
            )
        return replace(model, notes=tuple(notes))

    def _search(self) -> list[Feature]:
        most = min(search.ROWS, self.options.sample)
        rows = self.population.sample(most, searchable=True)
        sampler: Sampler = (
            ServerSampler(self.workspace, self.population, rows, self._attributes)
            if self.options.search == "sql"
            else DriverSampler(self.session, self.population, rows, self._attributes)
        )
        size = min(most, self.population.rows)
        return search.Search(self.survey, self._attributes, sampler, size, lambda: self._expired(_SEARCH_SHARE)).run()

    def _sample(self) -> tuple[Recipe, Rows]:
        """The sample fixes the bins. Where all rows are needed anyway, it is drawn from the feature table."""
        options, population, session = self.options, self.population, self.session
        share, classes = population.share(options.sample), population.classes
        categories = categories_of(self._features, self._attributes)
        points = MAX_POINTS if min(population.rows, options.sample) <= _FINE_BINS_UP_TO else MAX_POINTS // 2
        if options.search != "sample" or (share == 1 and options.trees == 1 and self.workspace.stores):
            self._table = self._feature_table(range(len(self._features)))
            relation = f"(select * from {self._table} t where {DRAW} < {quoting.number(share)})"
        else:
            relation = (
                f"({population.training.select(dict(enumerate(self._features)), population.sample(options.sample))})"
            )
        if options.search == "sql":
            recipe = Recipe(
                population, tuple(self._features), server_design(session, relation, classes, categories, points)
            )
            return recipe, ServerRows(session, recipe.relation(relation))
        rows = memory_rows(*fetch(session, relation, classes, categories), categories, len(classes), points)
        return Recipe(population, tuple(self._features), rows.design), rows

    def _learner(self, recipe: Recipe, sample: Rows) -> Learner:
        options, population = self.options, self.population
        bounds = None if population.classes else self.session.row(probes.target_range(population.training))
        has_every_row = options.search != "sample" or population.rows <= options.sample
        source, searched = sample, None
        if options.search != "sample":
            assert self._table
            searched = self._views(self._table)
            source = ServerRows(self.session, recipe.relation(self._table), on_lines=searched.while_searching)

        def all_rows(variables: Sequence[int]) -> tuple[ServerRows, ResidualViews]:
            if searched and isinstance(source, ServerRows):
                searched.clear(source)
            table = self._table or self._feature_table(variables)
            return ServerRows(self.session, recipe.relation(table)), self._views(table)

        return Learner(
            options, recipe, source, sample, has_every_row, bounds, all_rows, lambda: self._expired(_BOOSTING_SHARE)
        )

    def _feature_table(self, variables: Sequence[int]) -> str:
        """One statement, so one consistent state of all tables."""
        training, words = self.population.training, self._words()
        select = training.select({variable: self._features[variable] for variable in variables}, training.rows())
        if not self.workspace.stores:
            return self._scratch.enter_context(self.workspace.scratch(select))
        return self.workspace.keep("features", TABLE, select, {feature_column(each): words[each] for each in variables})

    def _views(self, table: str) -> ResidualViews:
        return ResidualViews(self.workspace, self.survey.scope, table, self._words())

    def _words(self) -> list[str]:
        wording = Wording(self.survey.scope, self._features)
        return [wording.feature(feature) for feature in self._features]

    def _expired(self, share: float) -> bool:
        limit = self.options.time_limit
        self._cut_short |= (expired := limit is not None and time.monotonic() - self._started > share * limit)
        return expired


@contextmanager
def _phase(name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    logging.getLogger("murena.time").debug("%s: %.3f s", name, time.perf_counter() - started)
