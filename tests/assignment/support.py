import torch


def total_cost(cost, queries, real=None):
    """Checks that as many real targets as possible have a query of their own."""
    cost, queries = cost.cpu().double(), queries.cpu()
    real = torch.ones_like(queries, dtype=torch.bool) if real is None else real.cpu()
    matched = queries >= 0
    assert queries.ge(-1).all()
    assert not (matched & ~real).any()
    assert matched.sum(-1).eq(real.sum(-1).clamp(max=cost.shape[-2])).all()
    ordered = queries.sort().values
    assert ((ordered.diff() > 0) | (ordered[..., 1:] < 0)).all()
    chosen = cost.gather(-2, queries.clamp(min=0)[..., None, :])[..., 0, :]
    return chosen.where(matched, 0).sum(-1)
