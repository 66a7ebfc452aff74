"""One run, from a survey of the database to a model."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial

from threadpoolctl import threadpool_limits

from murena.compile import changes, fingerprints, probes, quoting
from murena.compile.features import feature_column
from murena.compile.sums import Relation
from murena.compile.training import DRAW
from murena.database.connection import Session
from murena.database.relay import Relay, relay_for
from murena.learn.boat import Boat, Effort
from murena.learn.design import MAX_POINTS, Design
from murena.learn.ledger import Ledger
from murena.learn.memory import MemoryRows, load_kernels, threads
from murena.learn.sums import Rows
from murena.mining import baseline, boat, search, warnings
from murena.mining.attributes import Attributes
from murena.mining.baseline import Baseline
from murena.mining.caution import cautious
from murena.mining.costs import Costs
from murena.mining.fetching import fetch
from murena.mining.learners import Learner
from murena.mining.population import Population, population_of
from murena.mining.recipe import Recipe
from murena.mining.residuals import ResidualViews
from murena.mining.sampling import DriverSampler, ServerSampler, categories_of, fetch_shared, memory_rows, server_design
from murena.mining.server_rows import ServerRows
from murena.mining.survey import Survey
from murena.mining.survey import survey as take_survey
from murena.mining.workspace import TABLE, Kept, Workspace
from murena.model.features import Feature
from murena.model.model import Model
from murena.model.options import Options
from murena.model.wording import Wording, counted

log = logging.getLogger("murena")

FEATURES, FINGERPRINTS = "features", "fingerprints"
_FINE_BINS_UP_TO = 5000  # rows; above, half as many bins do as well and cost half as much
_SEARCH_SHARE = 0.4  # of a time limit


@dataclass(frozen=True)
class Mined:
    model: Model
    kept: list[Kept]
    effort: Effort | None = None
    """Of a `boat` search."""
    remarks: tuple[str, ...] = ()
    """On this run, and so not stored with the model."""

    @property
    def notes(self) -> tuple[str, ...]:
        return self.model.notes + self.remarks


def mine(session: Session, options: Options, stem: str | None, survey: Survey | None = None) -> Mined:
    """The feature table and the residual views get names that start with `stem`. Without one, nothing is written."""
    with running(session, survey or take_survey(session, options), stem) as run:
        return run.finish(*run.start())


@contextmanager
def running(session: Session, survey: Survey, stem: str | None) -> Iterator["Run"]:
    threads().submit(load_kernels)  # while the server answers the first questions
    # murena's own threads share out the work, and BLAS's would only compete with them.
    with threadpool_limits(1, "blas"), ExitStack() as scratch:
        yield Run(session, survey, Workspace(session, stem, survey.training.distributed_by), scratch)


class Run:
    """`start` settles a recipe, or `resume` takes one up; `finish` grows the model under it."""

    def __init__(self, session: Session, survey: Survey, workspace: Workspace, scratch: ExitStack) -> None:
        self.session, self.survey, self.workspace, self._scratch = session, survey, workspace, scratch
        self.options, self._started = survey.options, time.monotonic()
        self.population: Population = population_of(session, survey)
        self._attributes = Attributes(session, survey, self.population)
        self._features: list[Feature] = []
        self._table: str | None = None
        self._sampled = ""
        self._cut_short = False

    @property
    def key_types(self) -> tuple[str, ...]:
        scope = self.survey.scope
        return tuple(self.survey.catalog.tables[scope.table].types[column.name] for column in scope.key)

    def start(self) -> tuple[Recipe, Rows]:
        log.info("Mining %s training rows along %d paths", f"{self.population.rows:,}", len(self.survey.spines))
        with relay_for(self.session, alone=self.survey.catalog.on_citus) as relay:
            with phase("search"):
                plain, screened = self._search(relay)
            self._features = plain + screened
            with phase("features"):
                rows = cautious(self._sample(relay), self._features, self.survey.scope.as_of)
        if self.population.training.folds.count > 1:  # a single held-out part is hidden from the search
            rows = rows.redesigned(rows.design.screened_from(len(plain)))
        return Recipe(self.population, tuple(self._features), rows.design), rows

    def resume(self, recipe: Recipe, table: str | None = None) -> Rows:
        """Returns the sample, which stays in the server. Without an up-to-date feature table, one is written."""
        self.population, self._features = recipe.population, list(recipe.features)
        self._draw_from(table or self._feature_table(range(len(self._features))))
        return ServerRows(self.session, recipe.relation(self._sampled))

    def finish(
        self, recipe: Recipe, sample: Rows, frozen: Baseline | None = None, ledger: Ledger | None = None
    ) -> Mined:
        options = self.options
        log.info("Growing from %d features", len(self._features))
        with phase("learning"):
            source = self._boat(recipe, sample, ledger) if options.search == "boat" else None
            model = self._learner(recipe, sample, source).model()
        notes = [*self.survey.notes, *warnings.notes(self.survey, model, recipe, sample)]
        if self._cut_short:
            notes.append(
                f"The time limit of {options.time_limit:g} s ran out, so this is the best model found by then."
            )
        read = fingerprints.reads(self.population.training, self._features)
        conditions = [self.survey.training.where or "", *(sql for _, sql in self.survey.scope.filters)]
        if self.survey.catalog.secured(map(self.survey.walk.table_at, read), conditions):
            self.workspace.drop_all()  # a copy would show every reader the rows that this role saw
        elif options.search != "sample" and self.workspace.stores and not self.survey.training.distributed_by:
            with phase("baseline"):
                self._keep_fingerprints(recipe)
                room = boat.room_to_keep(recipe, options)
                cells = source.settled(room) if source and room else ()
                baseline.save(self.workspace, frozen or self._frozen(recipe), cells)
        effort = source.effort() if source else None
        remarks = (_in_words(effort),) if effort else ()
        return Mined(replace(model, notes=tuple(notes)), self.workspace.kept, effort, remarks)

    def strays(self, design: Design) -> tuple[float, tuple[float, ...]]:
        held_out, shares = self.session.row(changes.strays(self._sampled, design))
        return held_out, tuple(shares)

    def words(self) -> list[str]:
        wording = Wording(self.survey.scope, self._features)
        return [wording.feature(feature) for feature in self._features]

    def _search(self, relay: Relay) -> tuple[list[Feature], list[Feature]]:
        shared = self.population, self._attributes, self.survey.walk
        in_server = self.options.search == "sql"
        sampler = (
            partial(ServerSampler, self.workspace, *shared) if in_server else partial(DriverSampler, relay, *shared)
        )
        return search.Search(self.survey, self._attributes, sampler, lambda: self._expired(_SEARCH_SHARE)).run()

    def _sample(self, relay: Relay) -> Rows:
        """The sample fixes the bins. Where all rows are needed anyway, it is drawn from the feature table."""
        options, population, session, features = self.options, self.population, self.session, self._features
        size, classes = min(population.rows, options.sample), population.classes
        categories = categories_of(features, self._attributes)
        is_fine = size <= _FINE_BINS_UP_TO and not (classes and options.trees > 1)
        points = MAX_POINTS if is_fine else MAX_POINTS // 2
        if options.search != "sample" or (size == population.rows and options.trees == 1 and self.workspace.stores):
            relation = self._draw_from(self._feature_table(range(len(features))))
            if options.search == "sql":
                design = server_design(session, relation, classes, categories, points)
                return ServerRows(session, Relation.of(relation, design, classes, population.training))
            fetched = fetch(session, relation, classes, categories)
        else:
            costs, rows = Costs(self.survey.scope, self.survey.walk, size), population.sample(options.sample)
            fetched = fetch_shared(relay, costs, population.training, rows, features, classes, self._attributes)
        return memory_rows(*fetched, categories, len(classes), points)

    def _draw_from(self, table: str) -> str:
        self._table = self._sampled = table
        if (share := self.population.share(self.options.sample)) < 1:
            select = f"select * from {table} t where {DRAW} < {quoting.number(share)}"
            self._sampled = self._scratch.enter_context(self.workspace.scratch(select))
        return self._sampled

    def _boat(self, recipe: Recipe, sample: Rows, ledger: Ledger | None) -> Boat:
        def in_driver() -> MemoryRows:
            if isinstance(sample, MemoryRows):
                return sample
            folds, target, values = fetch(self.session, self._sampled, recipe.population.classes, recipe.categories)
            return MemoryRows.of(recipe.design, values, target, folds)

        assert self._table
        ledger = ledger or boat.ledger_of(recipe)
        return self._scratch.enter_context(
            boat.boat_over(self.session, recipe, self._table, ledger, in_driver, self.options)
        )

    def _keep_fingerprints(self, recipe: Recipe) -> None:
        """An update has patched the old version's, and taken them over."""
        if not self.workspace.find(FINGERPRINTS):
            select = fingerprints.select(recipe.population.training, recipe.features)
            comments = {"": "For murena update: a hash of all that each training row's features read"}
            self.workspace.keep(FINGERPRINTS, TABLE, select, comments)

    def _frozen(self, recipe: Recipe) -> Baseline:
        population, design = self.population, recipe.design
        labels = population.classes, population.label_parents
        folds, (_, strays) = population.training.folds, self.strays(design)
        return Baseline(self.survey.scope, self.key_types, recipe.features, design, folds, *labels, strays)

    def _learner(self, recipe: Recipe, sample: Rows, scanner: Boat | None) -> Learner:
        options, population = self.options, self.population
        bounds = None if population.classes else self.session.row(probes.target_range(population.training))
        has_every_row = options.search != "sample" or population.rows <= options.sample
        source, searched = scanner or sample, None
        if options.search == "sql":
            assert self._table
            searched = self._views(self._table)
            source = ServerRows(self.session, recipe.relation(self._table), on_lines=searched.while_searching)

        def all_rows(variables: Sequence[int]) -> tuple[ServerRows, ResidualViews]:
            if searched and isinstance(source, ServerRows):
                searched.clear(source)
            table = self._table or self._feature_table(variables)
            return ServerRows(self.session, recipe.relation(table)), self._views(table)

        return Learner(options, recipe, source, sample, has_every_row, bounds, all_rows, self._expired)

    def _feature_table(self, variables: Sequence[int]) -> str:
        """One statement, so one consistent state of all tables."""
        training, words = self.population.training, self.words()
        select = training.select({variable: self._features[variable] for variable in variables}, training.rows())
        if not self.workspace.stores:
            return self._scratch.enter_context(self.workspace.scratch(select))
        return self.workspace.keep(FEATURES, TABLE, select, {feature_column(each): words[each] for each in variables})

    def _views(self, table: str) -> ResidualViews:
        return ResidualViews(self.workspace, self.survey.scope, table, self.words())

    def _expired(self, share: float) -> bool:
        limit = self.options.time_limit
        self._cut_short |= (expired := limit is not None and time.monotonic() - self._started > share * limit)
        return expired


def _in_words(effort: Effort) -> str:
    return (
        f"BOAT read {counted(effort.rows, 'row')} in {counted(effort.scans, 'scan')}. "
        f"Before pruning, {counted(effort.confirmed, 'node')} stood confirmed and {effort.rebuilt:,} had to be rebuilt."
    )


@contextmanager
def phase(name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    logging.getLogger("murena.time").debug("%s: %.3f s", name, time.perf_counter() - started)
