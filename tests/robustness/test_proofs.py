"""Proved bounds against semidefinite programs, exhaustive search and attacks."""

import copy
import math
from fractions import Fraction
from itertools import pairwise

import cvxpy as cp
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parametrizations, prune

from xlc_helpers import models, robustness
from xlc_helpers._device import generator, seeded
from xlc_helpers.models.preprocessing import Preprocessing, attach
from xlc_helpers.robustness.proofs import form, prover, tuning
from xlc_helpers.robustness.proofs.chain import graph_of, read_chain
from xlc_helpers.robustness.proofs.circuit import circuit_of
from xlc_helpers.robustness.proofs.floor import Guess, Questions, floors, kappa, rising
from xlc_helpers.robustness.proofs.prover import Prover


class Does(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


ACTIVATIONS = [nn.ReLU(), nn.LeakyReLU(), nn.ReLU6(), nn.Hardtanh(), nn.Sigmoid(), nn.Tanh()]
ACTIVATIONS += [nn.GELU(), nn.SiLU(), Does(lambda z: z.clamp(max=0.5))]
ACTIVATIONS += [nn.LeakyReLU(-0.5), nn.LeakyReLU(2.0), nn.Hardtanh(0.2, 0.7), nn.GELU("tanh")]
ACTIVATIONS += [Does(torch.abs)]


def network(widths, activation=None, seed=0, gain=3):
    with seeded(seed):
        layers = [nn.Linear(a, b).double() for a, b in pairwise(widths)]
    for layer in layers:
        layer.weight.detach().mul_(gain)
    between = activation or nn.ReLU()
    return nn.Sequential(*[each for layer in layers for each in (layer, between)][:-1])


def labelled(net, *shape):
    x = torch.rand(*shape, generator=generator(1), dtype=torch.float64)
    return x, net(x).argmax(1)


def pushed(net, x, y, eps, enough=math.inf):
    """The raw floors, with no attack in front. By default no question is let go early."""
    return Prover(circuit_of(graph_of(net, x.shape[1:]))).floors(x, y, eps, enough=enough)


def least_leads(net, x, y, eps):
    """Over a fine grid of the disc around each point."""
    polar = torch.polar(torch.linspace(0, 1, 30)[:, None].double(), torch.arange(180.0).double())
    points = x[:, None] + 0.999999 * eps * torch.view_as_real(polar.flatten())
    logits = net(points.flatten(0, 1)).detach().unflatten(0, (len(x), -1))
    leads = logits[range(len(x)), :, y][..., None] - logits
    return leads.amin(1), leads[:, 0]


def lipsdp(net):
    """Theorem 2 of Fazlyab et al. (2019), with a multiplier for each unit, as one program."""
    weights = [layer.weight.detach().numpy() for layer in net[::2]]
    sizes = [weight.shape[1] for weight in weights]
    pick = np.split(np.eye(sum(sizes)), np.cumsum(sizes)[:-1])
    square = cp.Variable()
    form = (weights[-1] @ pick[-1]).T @ (weights[-1] @ pick[-1]) - square * pick[0].T @ pick[0]
    for weight, before, after in zip(weights, pick, pick[1:], strict=False):
        term = after.T @ cp.diag(cp.Variable(len(weight), nonneg=True)) @ (weight @ before - after)
        form = form + term + term.T
    return cp.Problem(cp.Minimize(square), [form << 0]).solve(cp.CLARABEL) ** 0.5


def relaxed_margin(net, x, towards, eps):
    """The moment relaxation of Raghunathan et al. (2018) on a ball, with first-layer chords."""
    layers = [(each.weight.detach().numpy(), each.bias.detach().numpy()) for each in net[::2]]
    sizes = [1, *(weight.shape[1] for weight, _ in layers)]
    one, move, *hidden = np.split(np.eye(sum(sizes)), np.cumsum(sizes)[:-1])
    moments = cp.Variable((sum(sizes),) * 2, PSD=True)
    mean, h = moments[0], move + x[:, None] * one
    rules = [moments[0, 0] == 1, cp.trace(move @ moments @ move.T) <= eps**2]
    for (weight, bias), after in zip(layers, hidden, strict=False):
        z = weight @ h + bias[:, None] * one
        rules += [after @ mean >= 0, (after - z) @ mean >= 0]
        rules.append(cp.diag(after @ moments @ (after - z).T) == 0)
        if after is hidden[0]:
            reach = eps * np.linalg.norm(weight, axis=1)
            low, high = np.minimum(z[:, 0] - reach, 0), np.maximum(z[:, 0] + reach, 0)
            rules.append(after @ mean <= cp.multiply(high / (high - low), z @ mean - low))
        h = after
    margin = towards @ (layers[-1][0] @ h @ mean + layers[-1][1])
    return cp.Problem(cp.Minimize(margin), rules).solve(cp.CLARABEL)


@pytest.mark.parametrize("widths", [(5, 8, 3), (4, 6, 6, 5, 2)])
def test_the_lipschitz_bound_solves_lipsdp(widths):
    net = network(widths)
    assert 1 - 1e-5 < robustness.lipschitz_bound(net, method="recursion") / lipsdp(net) < 1.02


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("widths", [(5, 8, 2), (4, 6, 6, 2)])
def test_the_margins_bound_reaches_the_full_programs(widths):
    net = network(widths)
    x, y = labelled(net, 3, widths[0])
    bounds, leads = pushed(net, x, y, 0.5).amin(1), net(x).diff().abs().detach()
    for point, label, bound, lead in zip(x.numpy(), y, bounds, leads[:, 0], strict=True):
        full = relaxed_margin(net, point, np.array([1, -1]) * (-1) ** int(label), 0.5)
        assert lead - bound < (1.01 if len(widths) == 3 else 1.05) * (lead - full)
        # With one hidden layer the two are the same program. Deeper, ours may be the tighter.
        assert len(widths) > 3 or bound < full + 1e-4


@pytest.fixture
def briefly(monkeypatch):
    monkeypatch.setattr(prover, "_ROUNDS", (25,))
    monkeypatch.setattr(tuning, "_STEPS", 30)
    monkeypatch.setattr(tuning, "_SETTLING", 10)


def holds_on_the_disc(net, radii, tightness=None):
    x, y = labelled(net, 3, 2)
    for eps in radii:
        (least, clean), bounds = least_leads(net, x, y, eps), pushed(net, x, y, eps)
        rivals = y[:, None] != torch.arange(least.shape[1])
        assert (bounds <= least)[rivals].all() and bounds[rivals].isfinite().all()
        if tightness and eps < 0.1:  # A bound of minus a million would be sound too.
            assert (clean - bounds)[rivals].sum() - 1e-3 < tightness * (clean - least)[rivals].sum()


@pytest.mark.usefixtures("briefly")
@pytest.mark.parametrize("activation", ACTIVATIONS, ids=repr)
def test_no_point_of_the_disc_lies_below_a_bound(activation):
    seed = ACTIVATIONS.index(activation)
    net = network((2, 6, 5, 4, 3), activation, seed, gain=9 if type(activation) is nn.ReLU6 else 3)
    holds_on_the_disc(net, (0.05, 0.8), None if type(activation) in (nn.GELU, nn.SiLU) else 2)


def in_a_picture(function, *layers):
    """The two inputs make a picture of 2 by 4 by 4, on which the function acts."""

    def forward(x, spread, last, *layers):
        return last(function(spread(x).view(-1, 2, 4, 4), *layers).flatten(1))

    with seeded(len(layers)):
        net = Does(forward, nn.Linear(2, 32), nn.LazyLinear(3), *(make() for make in layers))
        net.double()(torch.randn(9, 2).double())  # This also gives batch norms their statistics.
    return net.eval()


def conv(*args, **options):
    return lambda: nn.Conv2d(2, 2, *args, **options)


WIRINGS = {
    "max pool": (lambda h: F.max_pool2d(h, 2),),
    "max pool after relu": (lambda h, c: F.max_pool2d(c(h).relu(), 3, 2, 1), conv(2)),
    "max pool after abs": (lambda h: F.max_pool2d(h.abs(), (1, 3), 2, ceil_mode=True),),
    "dilated max pool": (lambda h: F.max_pool1d(h.flatten(2), 2, 3, 1, 2).tanh(),),
    "adaptive max pool": (lambda h: F.adaptive_max_pool2d(h, (3, 1)),),
    "amax": (lambda h: h.amax((1, 3)) - h.max(1).values[:, 0],),
    "skip": (lambda h, c, d: (h + d(c(h).relu())).relu(), conv(3, padding=1), conv(1)),
    "skip from a unit": (lambda h, c: (g := h.relu()) - 2 * c(g).sigmoid(), conv(1)),
    "added in place": (lambda h: torch.zeros_like(h).add_(h.mT.relu()).add_(h.roll(1, 2)),),
    "branches": (lambda h, c: torch.cat([h.relu(), F.relu6(c(h)), h * 0 + 1], 1), conv(1)),
    "padded skip": (lambda h: F.pad(h[:, :1, ::2].relu(), (0, 0, 1, 1), value=2) + h,),
    "batch norm": (lambda h, c, n: n(c(h)).relu(), conv(2, 2), lambda: nn.BatchNorm2d(2)),
    "groups": (lambda h, c: F.avg_pool2d(c(h.relu()).relu(), 2), conv(2, 1, 1, 2, groups=2)),
    "transposed": (lambda h, c: c(h[:, :, :2].relu()).relu(), lambda: nn.ConvTranspose2d(2, 1, 2)),
}


@pytest.mark.usefixtures("briefly")
@pytest.mark.parametrize("dense", [4096, 0])
@pytest.mark.parametrize("name", WIRINGS)
def test_each_operation_is_sound_with_a_factorisation_and_with_norms(name, dense, monkeypatch):
    monkeypatch.setattr(form, "MAX_DENSE", dense)
    holds_on_the_disc(in_a_picture(*WIRINGS[name]), (0.05, 1.0), 4 if dense else None)


@pytest.mark.parametrize(
    "make",
    [
        conv(3, padding=1),
        conv((3, 2), (2, 3), 2),
        conv(2, dilation=2, groups=2, padding="same"),
        lambda: nn.ConvTranspose2d(2, 3, 3, 2, 1, 1),
        lambda: nn.Sequential(nn.Linear(6, 4), Does(lambda h: h * torch.arange(4) - 9)),
    ],
)
def test_a_layers_norm_and_rows_bound_its_dense_matrix(make):
    with seeded(0):
        layer = make().double()
    (step,) = circuit_of(graph_of(nn.Sequential(layer, nn.Flatten()), (2, 7, 6))).steps
    matrix = torch.func.jacrev(layer)(torch.zeros(1, 2, 7, 6).double()).reshape(-1, 84)
    assert 1 <= step.norms[0] / torch.linalg.matrix_norm(matrix, 2) < 1.2
    assert (matrix.norm(dim=1) <= step.rows * (1 + 1e-12)).all()


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=repr)
def test_kappa_and_the_secants_hold_all_along_the_graph(activation):
    (phi,) = read_chain(activation, (2,)).activations
    z, reach, a, b = 3 * torch.randn(4, 200, generator=generator(0), dtype=torch.float64)
    reach, (least, most) = reach.abs(), phi.anywhere(z)
    d = torch.linspace(-1, 1, 2000, dtype=torch.float64)[:, None] * reach
    p = rising(phi, z, least, most, d)
    seen, bound = (-(p - a) * (d - p - b)).amax(0), kappa(phi, z, reach, least, most, a, b)
    assert (seen <= bound).all() and ((bound - seen).mean() < 0.03 or not (phi.knots or phi.bell))
    (low, high), slopes = phi.secants(z, reach), (activation(z + d) - activation(z)) / d
    assert (low - 1e-8 <= slopes).all() and (slopes <= high + 1e-8).all()


def test_any_guess_gives_a_true_floor_and_too_large_multipliers_give_none():
    net = network((2, 5, 4, 2))
    x, y = labelled(net, 1, 2)
    circuit, (least, clean) = circuit_of(graph_of(net, (2,))), least_leads(net, x, y, 0.5)
    z, towards = circuit.clean(x).z, circuit.classes[y] - circuit.classes[1 - y]
    questions = Questions(clean[0, 1 - y], towards, z, circuit.reach(z, 0.5))
    even = form.even_form(circuit)[0]
    parts = torch.randn(500, 30, generator=generator(0)) * torch.logspace(-3, 0, 500)[:, None]
    weight, *rest = parts.split([1, 11, 9, 9], 1)
    guess = Guess(weight[:, 0].sign() * torch.logspace(-3, 0, 20).repeat(25), *rest)
    found = floors(even, questions, guess, 0.5)
    assert -math.inf < found.max() <= least[0, 1 - y]
    greedy = form.own_form(even, even.slopes, 2.01 * even.multipliers)
    assert floors(greedy, questions, guess, 0.5).max() == -math.inf


@pytest.mark.parametrize("scale", [0.6, 1, 1.3, 1.6, 2.1])
@pytest.mark.parametrize("wide", [0, 2])
def test_the_factor_is_that_of_the_form_written_out(scale, wide, monkeypatch):
    monkeypatch.setattr(form, "MAX_DENSE", 3 * (6 - wide))
    net = network((2, *[3] * 6, 2))
    for layer in net[::2]:
        layer.weight.detach().abs_()  # Every path then adds to every other.
    even, lengths = form.even_form(circuit_of(graph_of(net, (2,))))
    found = form.own_form(even, even.slopes, scale * even.multipliers)
    eye = torch.eye(20, dtype=torch.float64)
    (rows, outputs), t = found.changes(eye), found.multipliers
    whole = torch.cat([eye[0, :1].expand(2), t]).diag() - rows * t @ rows.T
    if not found.sound:
        assert scale > 1 and (wide or torch.linalg.eigvalsh(whole)[0] < 0)
        return
    assert torch.linalg.eigvalsh(whole)[0] > 0
    given = torch.cat([eye, outputs.T])
    ratios = found.inverse(given) / (given @ whole.inverse() * given).sum(1).sqrt()
    assert ratios.min() >= 1 and (wide or ratios.max() < 1.1)
    assert (lengths >= rows[:2].norm(dim=0) * 2 ** torch.arange(6).repeat_interleave(3)).all()


@pytest.mark.parametrize("depth", [2, 3, 8])
def test_the_floor_of_a_chain_that_is_the_identity_is_its_least_lead(depth):
    net = network([1] * (depth + 2))
    for layer, bias in zip(net[::2], [10, *[0] * (depth - 1), -9.1], strict=True):
        layer.weight.detach().fill_(1), layer.bias.detach().fill_(bias)
    assert -0.11 < pushed(net, torch.zeros(1, 1).double(), torch.tensor([1]), 1.0).min() <= -0.1


def test_a_narrowed_input_loses_nothing_and_hides_nothing():
    net = nn.Sequential(Does(lambda x: 2 * x - 1), network((12, 2, 5, 3)))
    x, y = labelled(net, 4, 12)
    assert circuit_of(graph_of(net, (12,))).narrowed.inputs == 2
    basis = torch.linalg.qr(net[1][0].weight.detach().T).Q  # No other direction changes anything.
    least, clean = least_leads(lambda h: net(h @ basis.T), x @ basis, y, 0.2)
    bounds = pushed(net, x, y, 0.2).nan_to_num(posinf=0)
    assert (bounds <= least).all() and (clean - bounds).sum() < 1.2 * (clean - least).sum()


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=repr)
def test_each_activation_is_torchs_and_keeps_to_its_slopes(activation):
    (known,) = read_chain(activation, (2,)).activations
    z = torch.linspace(-12, 12, 4801, dtype=torch.float64)
    torch.testing.assert_close(known.function(z), activation(z))
    slopes = activation(z).diff() / z.diff()
    assert -1e-9 < slopes.min() - known.least < 0.01 and -1e-9 < known.most - slopes.max() < 0.01


def test_it_is_exact_on_a_linear_network(digits):
    net = models.MLP(digits.shape, 10, 4, 16, "linear", bias=True).standardise_by(digits.x_train)
    x = digits.x_test[:40]
    y, jacobian = net(x).argmax(1), torch.func.jacrev(net)(x[:1]).reshape(10, -1).detach()
    gaps = (net(x)[range(40), y][:, None] - net(x)) / torch.cdist(jacobian, jacobian)[y]
    distances = gaps.nan_to_num(torch.inf).amin(1).detach()
    for eps in distances.sort().values[[5, 20]].tolist():
        for side in (0.999 * eps, 1.001 * eps):
            assert torch.equal(robustness.certified(net, x, y, eps=side), distances > side)
    exact = float(torch.linalg.matrix_norm(jacobian, 2))
    assert robustness.lipschitz_bound(net, method="recursion") == pytest.approx(exact, rel=1e-5)


def convolutional():
    with seeded(0):
        front = [nn.Conv2d(1, 3, 3, 2, 1, padding_mode="reflect"), nn.BatchNorm2d(3), nn.ReLU(True)]
        back = [nn.AvgPool2d(2), nn.Flatten(), nn.Dropout(), nn.Linear(12, 8), nn.Tanh()]
        net = nn.Sequential(nn.Sequential(*front), *back, nn.Linear(8, 1))
        net(torch.randn(9, 1, 8, 8))
    return net


def test_a_chain_computes_what_its_network_does_and_leaves_it_alone(digits):
    net, x = convolutional(), digits.x_test[:9]
    found = read_chain(net, (1, 8, 8)).clean(x)[-1]
    assert net.training and net[0][0].weight.dtype == torch.float32
    torch.testing.assert_close(found[:, 1:].float(), net.eval()(x))
    bound = robustness.lipschitz_bound(net, method="recursion", shape=(1, 8, 8))
    assert 1 < bound / robustness.jacobian_norms(net, x).max() < 10
    with pytest.raises(ValueError, match="Give shape"):
        robustness.lipschitz_bound(net, method="recursion")


@pytest.mark.parametrize("activation", ["relu", "relu6", "sigmoid"])
def test_no_attack_breaks_a_proof_and_the_product_is_never_tighter(digits, activation):
    net = models.MLP(digits.shape, 10, 3, 12, activation).standardise_by(digits.x_train)
    for weight in net.weights:
        weight.detach().mul_(4)
    x = digits.x_test[:24]
    y, eps = net(x).argmax(1), 0.08
    proved = (pushed(net, x, y, eps, enough=0) > 0).all(1)
    left = net(robustness.pgd(net, x, y, eps=eps, restarts=3, loss="margin")).argmax(1) == y
    assert left[proved].all() and 0 < proved.sum() <= left.sum() < 24
    tight = robustness.lipschitz_bound(net, method="recursion")
    assert robustness.jacobian_norms(net, x).max() < tight < robustness.lipschitz_bound(net)


def test_edge_cases():
    net = network((3, 4, 2))
    x, y = labelled(net, 4, 3)
    with torch.inference_mode():
        assert robustness.certified(net, x, y, eps=0).all()
    assert not robustness.certified(net, x, 1 - y, eps=0).any()
    net[0].weight.detach().zero_()
    assert robustness.certified(net, x, net(x).argmax(1), eps=100).all()
    assert robustness.lipschitz_bound(net, method="recursion") < 1e-6
    net[2].weight.detach().zero_(), net[2].bias.detach().zero_()
    assert not (pushed(net, x, y, 0) > 0).all(1).any()  # A tie is no win.


def test_a_feature_with_a_huge_mean_costs_no_weight_its_digits():
    net = nn.Sequential(nn.BatchNorm1d(2), network((2, 8, 2))).double().eval()
    net[0].running_mean[0], net[0].running_var[0] = 1.7e12, 1e18  # Milliseconds since 1970.
    x = torch.tensor([[1.7e12, 0.9]], dtype=torch.float64)
    torch.testing.assert_close(read_chain(net, (2,)).clean(x)[-1], net(x), atol=1e-10, rtol=0)


@pytest.mark.parametrize("scale", [1e6, 1e8])
def test_large_weights_that_cancel_give_no_false_proof(scale):
    net = network((2, 2, 1))
    given = ([[scale, 1], [scale, 0]], [4 * scale] * 2, [[1, -1]], [0.5])
    for weight, values in zip(net.parameters(), given, strict=True):
        weight.data = torch.tensor(values, dtype=torch.float64)
    # Both units are active throughout, so the logit is 0.5 plus the second input.
    assert pushed(net, torch.zeros(1, 2).double(), torch.tensor([1]), 1.0).min() <= -0.5


def exactly(net, point):
    """The logits of a ReLU network, in rational arithmetic."""
    h = np.array([Fraction(value) for value in point])
    for layer in net:
        if isinstance(layer, nn.Linear):
            weight, bias = (np.vectorize(Fraction)(p.tolist()) for p in layer.parameters())
            h = weight @ h + bias
        elif isinstance(layer, nn.ReLU):
            h = np.maximum(h, 0)
    return h


@pytest.mark.usefixtures("briefly")
@pytest.mark.parametrize("power", [20, 28, 40, 50, 55])
@pytest.mark.parametrize("after", [nn.ReLU(), nn.Identity()], ids=repr)
def test_no_bound_exceeds_the_exact_lead_when_huge_biases_cancel(power, after):
    """A layer adds a huge number to every unit, and the next takes their differences."""
    net = network((2, 4, 3, 2), seed=power)
    net[1] = after
    net[0].bias.detach().add_(2.0**power)
    net[2].weight.data = 0.75 * torch.eye(4).double().diff(dim=0)
    x, eps = torch.rand(6, 2, generator=generator(power)).double(), 2.0**-10
    moves = [(0, 0), (eps, 0), (-eps, 0), (0, eps), (0, -eps)]
    leads = np.array([[np.diff(exactly(net, p.numpy() + m))[0] for m in moves] for p in x], float)
    for label, sign in ((1, 1), (0, -1)):
        bounds = pushed(net, x, torch.full((6,), label), eps)[:, 1 - label].numpy()
        assert (bounds <= (sign * leads).min(1)).all()
        assert power > 20 or (bounds > (sign * leads).min(1) - 0.02).all()


def test_weights_that_cancel_beyond_the_margin_leave_no_form():
    def sound(size):  # The second layer's input is the first's, times size and less size times.
        net = Does(
            lambda x, a, b: b((h := a(x).relu()) * size - h * (size - 1)).relu(),
            *network((2, 3, 2))[::2],
        )
        return form.even_form(circuit_of(graph_of(net, (2,))))[0]

    assert sound(2.0).sound
    assert sound(2.0**40).definite and not sound(2.0**40).sound


def test_the_floor_pays_for_rounding_in_its_own_passes():
    net = Does(lambda x: (x + x * 2.0**60) - x * 2.0**60)  # The identity, computed as zero.
    circuit = circuit_of(graph_of(net, (1,)))
    zero, one = torch.zeros(1, 0).double(), torch.ones(1, 1).double()
    guess = Guess(one[0] * 1e3, 0 * one, zero, zero)
    assert floors(form.even_form(circuit)[0], Questions(one[0], one, zero, zero), guess, 2) <= -1
    assert form.even_form(circuit)[0].stretch(one) >= 1


@pytest.mark.parametrize(
    "function",
    [
        lambda h: (torch._foreach_clamp_max_([h], 5.0), h)[1],
        lambda h: (nn.Parameter(h, False).clamp_(max=5), h)[1],
        lambda h: h + (torch.as_tensor([h[0, 0]]) - 5).relu(),
        lambda h: h + (torch.tensor(data=[h[0, 0]]) - 5).relu(),
        lambda h: h + (h.new([h[0, 0]]) - 5).relu(),
        lambda h: h + (torch.Tensor([h[0, 0]]) - 5).relu(),
        lambda h: h + (copy.deepcopy(h.detach()) - 5).relu(),
    ],
)
def test_a_change_that_no_operation_shows_is_refused(function):
    net = nn.Sequential(nn.Linear(3, 4), Does(function), nn.Linear(4, 2))
    with pytest.raises(ValueError, match="looks at its input"):
        graph_of(net, (3,))


def test_a_lead_that_only_rounding_makes_is_not_proved():
    net = nn.Sequential(nn.Linear(1, 2), nn.ReLU(), nn.Linear(2, 1))
    given = ([[1.0], [0]], [2.0**60] * 2, [[-1.0, 1]], [1.0])
    for weight, values in zip(net.parameters(), given, strict=True):
        weight.data = torch.tensor(values)
    x, y = torch.tensor([[3.0]]), torch.tensor([1])
    assert net(x) == 1 and exactly(net, [3]) == -2
    assert not robustness.certified(net, x, y, eps=0.1)
    assert robustness.linear_robust_risk(net[::2], x, y, eps=0.1) == 100


def test_a_slope_that_rounding_hides_is_still_bounded():
    net = Does(lambda x: (x * 2.0**60 + x * 3) - x * 2.0**60)
    for method in ("product", "recursion"):
        assert robustness.lipschitz_bound(net, method=method, shape=(2,)) >= 3


def test_the_allowance_takes_every_sign_as_positive():
    norm = nn.BatchNorm1d(2, eps=2.0**-20).double()
    norm.running_mean += 5
    norm.running_var -= norm.eps
    norm.weight.detach().fill_(-2)
    net = Does(lambda x, norm: F.pad(norm(7 - (-x - 3) / -0.5), (0, 1), value=-1.0), norm)
    (layer,) = read_chain(net, (2,)).layers
    slip = layer.slip(torch.ones(1, 2).double())[0]
    assert (slip / slip[-1]).tolist() == pytest.approx([2 * (7 + 4 / 0.5 + 5)] * 2 + [1])


def rewritings(plain):
    def functional(x, first, last):
        return F.log_softmax(F.relu(x @ first.weight.T + first.bias) @ last.weight.T + last.bias, 1)

    normed, pruned, hooked = (copy.deepcopy(plain) for _ in range(3))
    parametrizations.weight_norm(normed[0]).parametrizations.weight.original1.data *= 20
    prune.identity(pruned[2], "weight")
    hooked[0].register_forward_pre_hook(lambda _, given: 4 * given[0] + 1)
    yield from (Does(functional, *plain[::2]), normed, pruned)
    yield nn.Sequential(Does(lambda x: x.clone().sub_(1).div_(4)), hooked, nn.Softmax(1))


def test_a_network_is_read_by_what_it_computes():
    plain = network((3, 6, 3))
    x, y = labelled(plain, 30, 3)

    def numbers(net):
        constants = (robustness.lipschitz_bound(net, norm=norm) for norm in ("l1", "l2", "linf"))
        rest = robustness.certified(net, x, y, eps=0.3), robustness.jacobian_norms(net, x)
        return *constants, *rest, robustness.pgd(net, x, y, eps=0.3, steps=3)

    expected = numbers(plain)
    assert 0 < expected[3].sum() < 30
    assert expected[1] == pytest.approx(
        np.prod([np.linalg.norm(layer.weight.detach(), 2) for layer in plain[::2]])
    )
    for net in rewritings(plain):
        torch.testing.assert_close(numbers(net), expected)


def test_the_product_counts_every_call_of_a_layer_though_nothing_lies_between():
    layer = nn.Linear(2, 2)
    layer.weight.data = torch.tensor([[0, 3.0], [0, 0]])
    assert robustness.lipschitz_bound(nn.Sequential(layer, layer)) == pytest.approx(9)
    assert robustness.lipschitz_bound(nn.Sequential(layer, layer), method="recursion") < 1e-9


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (nn.LayerNorm(4), "'1.0' computes layer_norm"),
        (Does(lambda z: z + z.max(1, True).indices), "computes max"),
        (nn.ELU(), "computes elu"),
        (Does(lambda z: z[..., None].mean(2, dtype=torch.float32)), "computes mean"),
        (Does(lambda z: z * z.sigmoid()), "computes mul"),
        (Does(lambda z: z.clamp(min=torch.zeros(4))), "computes clamp"),
        (
            Does(lambda z: F.interpolate(z[:, None, None], (1, 4), mode="bicubic")[:, 0, 0]),
            "bicubic",
        ),
        (Does(lambda z: z if z.abs().max() < 99 else -z), "looks at its input"),
    ],
)
def test_anything_else_is_refused_by_name(layer, message):
    net = nn.Sequential(nn.Linear(3, 4), nn.Sequential(layer), nn.Linear(4, 2))
    with pytest.raises(ValueError, match=message):
        robustness.certified(net, torch.rand(2, 3), torch.tensor([0, 1]), eps=0.1)


def test_sizes_past_the_limits_are_refused():
    x, y = torch.rand(1, 2), torch.tensor([0])
    with pytest.raises(ValueError, match=r"gives 262,145 values.*262,144"):
        robustness.certified(network((2, 2**18 + 1, 2)).float(), x, y)
    with pytest.raises(ValueError, match=r"524,289 units.*524,288"):
        robustness.certified(network((2, 2**18, 1, 2**18, 2)).float(), x, y)
    with pytest.raises(ValueError, match="skip connection"):
        robustness.lipschitz_bound(Does(lambda z: z + z.relu()), shape=(2,))
    with pytest.raises(ValueError, match=r"Layer 1 has 4,097 values.*4,096"):
        robustness.lipschitz_bound(models.MLP((2,), 2, width=4097), method="recursion")
    with pytest.raises(ValueError, match=r"The input has 16,385"):
        robustness.lipschitz_bound(nn.Linear(16385, 2), method="recursion")
    with pytest.raises(ValueError, match="not linf"):
        robustness.lipschitz_bound(nn.Linear(2, 2), method="recursion", norm="linf")


def test_preprocessing_is_folded_in():
    bare = nn.Sequential(nn.Flatten(), network((16, 6, 3)))
    plain = robustness.lipschitz_bound(bare, method="recursion", shape=(1, 4, 4))
    attach(bare, Preprocessing(mean=(0.4,), std=(0.25,), channels=1))
    scaled = robustness.lipschitz_bound(bare, method="recursion", shape=(1, 4, 4))
    assert scaled == pytest.approx(4 * plain, rel=1e-3)


def test_the_risk_bound_takes_either_constant():
    net = models.MLP((6,), 3, depth=3, width=8).double()
    x, y = labelled(net, 20, 6)
    old, new = (
        robustness.jacobian_bound(net, x, y, gamma=1e-4, eps=0.01, method=method)
        for method in ("product", "recursion")
    )
    assert new.sampled == old.sampled < new.certified < old.certified
