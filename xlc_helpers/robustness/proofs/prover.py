"""Raising the floors under a network's leads, by the cheapest means that will do."""

import math

import torch
from torch import Tensor

from xlc_helpers.robustness.gradients import without_cudnn
from xlc_helpers.robustness.proofs.activations import Activation
from xlc_helpers.robustness.proofs.affine import ROUNDING, TINY
from xlc_helpers.robustness.proofs.circuit import Circuit
from xlc_helpers.robustness.proofs.floor import Guess, Questions, floors
from xlc_helpers.robustness.proofs.form import Form, even_form, own_form
from xlc_helpers.robustness.proofs.maps import ROOM
from xlc_helpers.robustness.proofs.ranges import influences, narrowed_reach
from xlc_helpers.robustness.proofs.search import Search
from xlc_helpers.robustness.proofs.tuning import depths, tuned

_ROUNDS = (12, 16, 24, 32)  # Steps between two looks at which questions are settled.
_RETREATS = (1, 0.985, 0.96, 0.9, 0.75, 0.5)
_MOST_RANGED = 2048  # Units. With more, an example's own ranges cost it seconds.
_ENTRIES = 2**18  # Of a tensor in the search, so that it stays in the processor's cache.


class Prover:
    """A network's even form, which is factorised once and serves every example and radius."""

    # cuDNN may convolve by transforms, whose rounding the bound on a sum does not cover.
    @without_cudnn()
    @torch.inference_mode(False)
    @torch.no_grad()
    def __init__(self, circuit: Circuit) -> None:
        self.circuit = circuit
        self.form, self.lengths = even_form(circuit.narrowed)
        self.at_once = max(1, _ENTRIES // len(self.form.room))

    @without_cudnn()
    @torch.inference_mode(False)
    @torch.no_grad()
    def floors(
        self, x: Tensor, y: Tensor, eps: float, own: bool = True, enough: float = 0
    ) -> Tensor:
        """The least that each example's lead over each class can be. Over its own, it is infinite.

        With ``own``, what the even form leaves gets multipliers of its own. Work on a floor ends
        once it is above ``enough``, or plainly will not be; with infinity, all get every step.
        """
        work = _Work(self, x.detach(), y.to(self.lengths.device), float(eps), enough)
        # One rival that cannot be ruled out settles an example, so its closest goes first.
        work.settle(self.form, work.closest())
        work.settle(self.form, work.open().nonzero())
        if own and eps > 0 and len(self.form.rows):
            work.start_again()
            while len(pairs := work.closest()):
                for part in pairs.split(max(1, self.at_once // 2)):
                    work.tune(part)
        return work.floors


class _Work:
    """A *question* is a row (example, rival class)."""

    def __init__(self, prover: Prover, x: Tensor, y: Tensor, eps: float, enough: float) -> None:
        self.prover, self.y, self.eps, self.enough = prover, y, eps, enough
        self.classes, self.patient = prover.circuit.classes, enough == math.inf
        self.z, outputs, error = prover.circuit.clean(x)
        logits = outputs @ self.classes.T
        leads = logits.gather(1, y[:, None]) - logits
        self.leads = leads - 2 * ROUNDING * leads.abs() - 2 * error[:, None]
        self.reach = prover.circuit.reach(self.z, eps).fmin(ROOM * eps * prover.lengths + TINY)
        self.floors = torch.full_like(logits, -math.inf).scatter(1, y[:, None], math.inf)
        self.tried = torch.zeros_like(logits, dtype=torch.bool)
        for label in y.unique():  # First, one Lipschitz constant for each pair of classes.
            towards = (self.classes[label] - self.classes).split(prover.at_once)
            constants = torch.cat([prover.form.stretch(each) for each in towards])
            found = self.leads[y == label] - (ROOM * eps * constants + TINY if eps else 0)
            self.floors[y == label] = self.floors[y == label].fmax(found)

    def open(self) -> Tensor:
        """Which questions are still worth a try."""
        left = self._left()
        lost = (left & (self.tried | ~(self.leads > self.enough))).any(1, True)
        return left & ~self.tried & (self.patient | ~lost)

    def closest(self) -> Tensor:
        """For each example, the open question with the least lead. It now counts as tried."""
        left = self.open()
        examples = left.any(1).nonzero()[:, 0]
        rivals = self.leads.where(left, math.inf).argmin(1)[examples]
        if self.patient:  # No answer would spare another question, so all go together.
            examples, rivals = left.nonzero().T
        self.tried[examples, rivals] = True
        return torch.stack([examples, rivals], 1)

    def settle(self, form: Form, pairs: Tensor) -> None:
        """Search under a form that holds for all these questions."""
        for part in pairs.split(self.prover.at_once) if len(pairs) and self.eps else ():
            given = form.slopes[:, None], form.multipliers[None]
            search = Search(form.circuit, self._questions(part), self.eps, *given)
            before = torch.full_like(self.floors[*part.T], -math.inf)
            for steps in _ROUNDS:
                for _ in range(steps):
                    search.step()
                after = self._record(form, part, search.guess())
                # Progress only slows, so a question that is too far off at this pace is given up.
                going = (after <= self.enough) & (3 * after - 2 * before > self.enough)
                going |= self.patient
                if not going.any():
                    break
                part, before = part[going], after[going]
                search.keep(going)

    def start_again(self) -> None:
        """Reopen the questions that failed, and narrow their units' ranges, example by example."""
        self.tried.zero_()
        even = self.prover.form
        if len(even.circuit.blocks) > 1 and even.circuit.units <= _MOST_RANGED:
            felt = influences(even)
            for k in self.open().any(1).nonzero()[:, 0]:
                self.reach[k] = narrowed_reach(even, felt, self.z[k], self.reach[k], self.eps)

    def tune(self, pairs: Tensor) -> None:
        shared, questions = self.prover.form, self._questions(pairs)
        slopes = shared.circuit.by_block(Activation.near, questions.z, questions.reach)
        slopes = slopes.where(depths(shared) > 0, shared.slopes[:, None])
        search = tuned(shared, questions, self.eps, slopes)
        guesses, worthwhile = search.guess(), self.patient | (search.estimate() > self.enough)
        for k in worthwhile.nonzero()[:, 0].tolist():
            guess = Guess(*(each[k, None] for each in guesses))
            self._check(pairs[k, None], slopes[:, k], search.t[k].double(), guess)

    def _check(self, pair: Tensor, slopes: Tensor, t: Tensor, guess: Guess) -> None:
        """Factorise one question's tuned form, and try it on what is left of its example."""
        shared = self.prover.form
        for retreat in _RETREATS:
            form = own_form(shared, slopes, t * retreat ** depths(shared))
            if form.sound:
                self._record(form, pair, guess)
                if self.patient and retreat == 1:  # The others get forms of their own.
                    return
                left = self._left().nonzero()
                self.settle(form, left[left[:, 0] == pair[0, 0]])
                return

    def _left(self) -> Tensor:
        return (self.floors <= self.enough) & (self.floors < math.inf)

    def _questions(self, pairs: Tensor) -> Questions:
        example, rival = pairs.T
        towards = self.classes[self.y[example]] - self.classes[rival]
        return Questions(self.leads[example, rival], towards, self.z[example], self.reach[example])

    def _record(self, form: Form, pairs: Tensor, guess: Guess) -> Tensor:
        found = floors(form, self._questions(pairs), guess, self.eps)
        self.floors[*pairs.T] = self.floors[*pairs.T].maximum(found)
        return found
