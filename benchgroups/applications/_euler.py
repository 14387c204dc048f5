"""What the DGSEM volume integrals share: the basis, and states of an ideal gas.

A state is float64 and shaped (element, variable, [z,] y, x), with four Gauss-Lobatto nodes a
direction. Its variables are density, one momentum a direction (x first) and total energy.
"""

import torch

GAMMA = 1.4  # the ratio of specific heats, as for air


def _basis() -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the differentiation matrix and the quadrature weights."""
    nodes = torch.tensor([-1, -(5**-0.5), 5**-0.5, 1], dtype=torch.float64)
    weights = torch.tensor([1, 5, 5, 1], dtype=torch.float64) / 6
    powers = torch.arange(4)
    values = nodes[:, None] ** powers
    slopes = powers * nodes[:, None] ** (powers - 1)
    return slopes @ values.inverse(), weights


def weak_form_matrix() -> torch.Tensor:
    """Returns -M^-1 D^T M, where D differentiates and M is the diagonal mass matrix."""
    derivative, weights = _basis()
    return (-derivative.T * weights / weights[:, None]).contiguous()


def split_form_matrix() -> torch.Tensor:
    """Returns 2 D less the boundary terms, which cancel its diagonal."""
    derivative, _ = _basis()
    return (2 * derivative).fill_diagonal_(0)


def random_state(elements: int, dimensions: int, device: torch.device) -> torch.Tensor:
    """Draws density and pressure between 1 and 2, and each velocity between -0.5 and 0.5."""
    shape = (elements, dimensions + 2, *[4] * dimensions)
    draws = torch.rand(shape, dtype=torch.float64, device=device)
    density, velocity, pressure = draws[:, :1] + 1, draws[:, 1:-1] - 0.5, draws[:, -1:] + 1
    energy = pressure / (GAMMA - 1) + 0.5 * density * velocity.square().sum(1, keepdim=True)
    return torch.cat([density, density * velocity, energy], 1)


def velocity_and_pressure(state: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    momentum = state[:, 1:-1]
    velocity = momentum / state[:, :1]
    return velocity, (GAMMA - 1) * (state[:, -1] - 0.5 * (momentum * velocity).sum(1))
