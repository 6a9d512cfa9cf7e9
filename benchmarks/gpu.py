"""The EM step and exact kernel sums on a CUDA card, by PyTorch and by the Triton kernels, beside their peers.

Each row also checks our answer against a peer's, since a fast wrong kernel would otherwise look like a success.
"""

import contextlib
import importlib.util
import math
import os
from unittest import mock

import numpy as np

import ellipsa as el
from benchmarks.harness import UnavailableError, optional, race, seconds

N_STEPS = 10


def card():
    torch = optional("torch")
    if not torch.cuda.is_available():
        raise UnavailableError("there is no CUDA card")
    torch.manual_seed(0)
    return torch.device("cuda")


def timed(call):
    torch = optional("torch")
    return seconds(lambda: (call(), torch.cuda.is_available() and torch.cuda.synchronize()))


def own_paths():
    """Yields the name of each of our paths while it is switched on."""
    for name, setting in [("PyTorch", "0"), *([("Triton", "1")] if importlib.util.find_spec("triton") else [])]:
        with mock.patch.dict(os.environ, ELLIPSA_TRITON=setting):
            yield name


def plain_em_step(rows, weights, means, covariances):
    """One step as it is usually written in PyTorch, a component at a time."""
    torch = optional("torch")
    whiteners = torch.linalg.inv(torch.linalg.cholesky(covariances))
    distances = [((rows - mean) @ whitener.T).square().sum(1) for mean, whitener in zip(means, whiteners, strict=True)]
    constants = weights.log() + whiteners.diagonal(dim1=1, dim2=2).log().sum(1)
    shares = (constants[:, None] - torch.stack(distances) / 2).softmax(0)
    counts = shares.sum(1)
    means = shares @ rows / counts[:, None]
    offsets = ((rows - mean) * share.sqrt()[:, None] for mean, share in zip(means, shares, strict=True))
    return counts / len(rows), means, torch.stack([each.T @ each for each in offsets]) / counts[:, None, None]


def pomegranate_step(rows, weights, means, covariances):
    normal, mixture = optional("pomegranate.distributions").Normal, optional("pomegranate.gmm").GeneralMixtureModel
    normals = [
        normal(mean.clone(), cov.clone(), check_data=False) for mean, cov in zip(means, covariances, strict=True)
    ]
    model = mixture(normals, priors=weights.clone(), check_data=False).to(rows.device, rows.dtype)
    return timed(lambda: (model.summarize(rows), model.from_summaries()))


def race_em_step(device, n_rows, width, k, target):
    torch = optional("torch")
    for kind in (torch.float32, torch.float64):
        means = torch.randn(k, width, dtype=kind, device=device) * 2 / math.sqrt(width)
        rows = means[torch.randint(k, (n_rows,), device=device)] + torch.randn(n_rows, width, dtype=kind, device=device)
        given = means.new_full((k,), 1 / k), means, torch.eye(width, dtype=kind, device=device).repeat(k, 1, 1)
        start = el.GaussianMixture(np.full(k, 1 / k), [el.MultivariateNormal(mean, 1.0) for mean in means])
        peers = {"plain PyTorch": timed(lambda r=rows, g=given: plain_em_step(r, *g))}
        with contextlib.suppress(UnavailableError):
            peers["pomegranate"] = pomegranate_step(rows, *given)
        expected = plain_em_step(rows, *given)[2].cpu().numpy()

        def steps(count, rows=rows, start=start):
            return el.fit.mixture(rows, init=start, max_iter=count, tol=0)

        for path in own_paths():
            np.testing.assert_allclose(steps(1).covariances, expected, atol=1e-3)
            work = f"GPU EM step, {n_rows:,} x {width}, {k} components, {kind}, {path}"
            race(work, timed(lambda: steps(N_STEPS)) / N_STEPS, peers, target)


def race_kernel_density(device, n_queries, n_points, width, target):
    torch = optional("torch")
    queries, points = torch.randn(n_queries + n_points, width, dtype=torch.float64, device=device).split(
        [n_queries, n_points]
    )
    density = el.fit.kde(points, bandwidth=1.0)

    def plain():
        chunks = queries.split(2**28 // n_points)
        sums = torch.cat([torch.cdist(chunk, points).square_().mul_(-0.5).logsumexp(1) for chunk in chunks])
        return sums - math.log(n_points) - width * math.log(2 * math.pi) / 2

    peers, expected = {"PyTorch cdist and logsumexp": timed(plain)}, plain()
    for path in own_paths():
        torch.testing.assert_close(density.logpdf(queries), expected)
        work = f"GPU exact kernel density, {n_queries:,} x {n_points:,}, {width} columns, {path}"
        race(work, timed(lambda: density.logpdf(queries)), peers, target)


def speed_gpu_em_step():
    race_em_step(card(), 10_000_000, 16, 16, target=10)


def speed_gpu_em_step_wide():
    race_em_step(card(), 2_000_000, 64, 32, target=4)


def speed_gpu_kernel_density():
    race_kernel_density(card(), 1_000_000, 100_000, 8, target=5)
