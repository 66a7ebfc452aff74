"""From sources of sums to a whole model: one model tree, one classification tree, or an ensemble."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from murena.learn import assessment, ensembles, profiles
from murena.learn.boosting import softmax
from murena.learn.classification import learn_classes
from murena.learn.design import Floats
from murena.learn.export import Exporter
from murena.learn.hierarchy import Hierarchy
from murena.learn.memory import MemoryRows
from murena.learn.regression import Learnt, flattery, learn_tree, refit
from murena.learn.robust import learn_robust_tree, robust_refit
from murena.learn.sums import Piece, Rows, Source, held_out_parts, ints, totals
from murena.mining.caution import for_boosting
from murena.mining.recipe import Recipe
from murena.mining.residuals import ResidualViews
from murena.mining.server_rows import ServerRows
from murena.model.model import Model, Validation
from murena.model.options import Options
from murena.model.tree import Branch

DEFAULT_GRAFT = "none"

AllRows = Callable[[Sequence[int]], tuple[ServerRows, ResidualViews]]
"""Gives every training row in a feature table that has at least these variables."""


@dataclass(frozen=True)
class Learner:
    options: Options
    recipe: Recipe
    source: Source
    """What the trees are grown and pruned on."""
    sample: Rows
    """Where errors and distributions are measured."""
    has_every_row: bool
    """Whether `source` is all there is, so that nothing is left to refit."""
    bounds: tuple[float, float] | None
    all_rows: AllRows
    expired: Callable[[float], bool]
    """Whether this share of a time limit has gone."""

    def model(self) -> Model:
        if self.options.trees > 1:
            assert isinstance(self.source, MemoryRows)
            return self._ensemble(self.source)
        hierarchy = self.recipe.population.hierarchy
        return self._class_tree(hierarchy) if hierarchy else self._model_tree()

    @property
    def _folds(self) -> int:
        return self.recipe.population.training.folds.count

    def _pruned_tree(self) -> Learnt:
        if self.options.loss == "absolute":
            assert isinstance(self.source, MemoryRows)
            return learn_robust_tree(self.source, self._folds, self.options.max_leaves)
        return learn_tree(self.source, self._folds, self.options.max_leaves)

    def _model_tree(self) -> Model:
        options, design = self.options, self.recipe.design
        is_robust = options.loss == "absolute"
        learnt = self._pruned_tree()
        errors, factor = self._errors(learnt.held_out), flattery(learnt.fit.root, design)
        rows, views = self.all_rows(learnt.fit.root.variables(design))
        views.for_tree(rows, learnt)
        if not self.has_every_row:
            learnt = (
                robust_refit(learnt, rows, self.source)
                if is_robust and isinstance(self.source, MemoryRows)
                else refit(learnt, rows)
            )
        exporter = Exporter(design)
        ranged = self.sample if self.sample is self.source and self.has_every_row else rows
        tree = exporter.model_tree(learnt.fit, ranged, local_ranges=True, recount=is_robust)
        return self._regression(exporter, (tree,), errors, factor)

    def _class_tree(self, hierarchy: Hierarchy) -> Model:
        options, design = self.options, self.recipe.design
        tree = learn_classes(self.source, hierarchy, self._folds, options.max_leaves, options.graft or DEFAULT_GRAFT)
        validation = self._class_validation(tree.held_out, hierarchy)
        if not self.has_every_row:
            grafted = (graft.variable for each in tree.grafts.values() for graft, _ in each)
            rows, _ = self.all_rows(sorted({*tree.root.variables(design), *grafted}))
            tree = tree.recounted(rows)
        exporter = Exporter(design)
        return self._assemble(exporter, (exporter.class_tree(tree, hierarchy),), validation)

    def _ensemble(self, rows: MemoryRows) -> Model:
        options, hierarchy = self.options, self.recipe.population.hierarchy
        # One tree is exact where the truth is a few lines, which small steps only approach.
        members = [
            lambda: ensembles.Ensemble.of(self._pruned_tree(), rows),
            lambda: ensembles.one_line(rows, self._folds, options.loss),
        ][: 0 if hierarchy else options.trees - 1]
        lenient = for_boosting(rows, self.recipe.features, self.recipe.population.training.scope.as_of)
        with ThreadPoolExecutor(1) as beside:  # boosting leaves a core half idle
            pending = [beside.submit(member) for member in members]
            most = options.trees - len(members)
            ensemble = ensembles.boost(
                lenient, self._folds, most, options.loss, options.max_leaves, options.seed, self.expired
            )
            others = [each.result() for each in pending]
        factor = flattery(others[0].fits[0].root, rows.design) if others else 1.0
        if others:
            ensemble = ensembles.blended([ensemble, *others], rows, options.loss, factor)
        exporter = Exporter(rows.design)
        trees = tuple(
            exporter.model_tree(fit, rows.within(rows.rows(())), local_ranges=False, recount=True, adds=number > 0)
            for number, fit in enumerate(ensemble.fits)
        )
        if hierarchy is None:
            errors = rows.errors_of(ensemble.held_out[:, 0], self._scaled_bounds(), assessment.error_edges())
            return self._regression(exporter, trees, errors, factor)
        seen = ~np.isnan(ensemble.held_out[:, 0])
        pairs = zip(softmax(ensemble.held_out[seen]), rows.table[seen, rows.design.first_output :], strict=True)
        return self._assemble(exporter, trees, self._class_validation(list(pairs), hierarchy))

    def _regression(self, exporter: Exporter, trees: tuple[Branch, ...], errors: Rows, factor: float) -> Model:
        """The errors count as larger by `factor`."""
        design, parts = self.recipe.design, held_out_parts(self._folds)
        counts = self.sample.sums([totals((part.opposite(),), [], design.outputs) for part in parts])
        means = [
            Piece((part,), ints([0]), each[0, :, 1:] / max(each[0, 0, 0], 1))
            for part, each in zip(parts, counts, strict=True)
        ]
        method = self.recipe.population.method()
        if factor >= 1.005:
            method += f", plus {factor - 1:.0%} for the choice of features"
        validation = assessment.regression_validation(errors, factor, self._errors(means), method, design)
        zones = assessment.zones(errors, sorted(exporter.variables), factor * design.scale)
        interval = exporter.constant_tree(zones.root, zones.offsets)
        return replace(self._assemble(exporter, trees, validation), bounds=self.bounds, interval=interval)

    def _class_validation(self, held_out: Sequence[tuple[Floats, Floats]], hierarchy: Hierarchy) -> Validation:
        counts = self.sample.sums([totals((), [], self.recipe.design.outputs)])[0][0, 0]
        return assessment.class_validation(held_out, counts[1:] / counts[0], hierarchy, self.recipe.population.method())

    def _assemble(self, exporter: Exporter, trees: tuple[Branch, ...], validation: Validation) -> Model:
        population, variables, sample = self.recipe.population, list(exporter.variables), self.sample
        inputs, is_boosted = exporter.inputs(sample), self.options.trees > 1
        if is_boosted and isinstance(sample, MemoryRows):
            described = profiles.ensemble_profiles(trees, inputs, variables, sample, sample.values)
        else:
            described = profiles.tree_profiles(trees[0], inputs, exporter.spreads(), variables, sample)
        return Model(
            self.options,
            population.training.scope,
            population.rows,
            tuple(self.recipe.features[variable] for variable in variables),
            described,
            inputs,
            trees,
            validation,
            boosted=is_boosted,
            classes=population.classes,
            hierarchy=population.label_parents,
        )

    def _errors(self, pieces: Sequence[Piece]) -> Rows:
        return self.sample.errors(pieces, self._scaled_bounds(), assessment.error_edges())

    def _scaled_bounds(self) -> tuple[float, float]:
        assert self.bounds
        low, high = ((bound - self.recipe.design.centre) / self.recipe.design.scale for bound in self.bounds)
        return low, high
