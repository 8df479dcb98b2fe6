"""A linear-chain CRF (Lafferty et al. 2001) over batches that are padded on the right.

`scores` are (sentences, length, tags) and `real` is the (sentences, length) mask of the words.
"""

from typing import Any

import torch
from torch import Tensor, nn


class Crf(nn.Module):
    """A sequence scores the sum of its tags' own scores and of the steps between them."""

    def __init__(self, tags: int) -> None:
        super().__init__()
        self.steps = nn.Parameter(torch.zeros(tags, tags))
        """From the row's tag to the column's."""
        self.first = nn.Parameter(torch.zeros(tags))
        self.last = nn.Parameter(torch.zeros(tags))

    def loss(self, scores: Tensor, tags: Tensor, real: Tensor) -> Tensor:
        """The negative log-likelihood of the sequences `tags`, summed."""
        scores, steps = self._with_ends(scores, real), self.steps.double()
        own = scores.gather(2, tags[..., None])[..., 0]
        pairs = tags[:, :-1] * len(steps) + tags[:, 1:]
        between = steps.flatten().gather(0, pairs.flatten()).view_as(pairs)
        gold = (own * real).sum() + (between * real[:, 1:]).sum()
        return _LogPartition.apply(scores, steps, real) - gold

    @torch.no_grad()
    def best(self, scores: Tensor, real: Tensor) -> Tensor:
        """The likeliest sequences (sentences, length), by Viterbi's algorithm."""
        scores, steps = self._with_ends(scores, real), self.steps.double()
        stay = torch.arange(len(steps), device=scores.device)
        totals, parents = scores[:, 0], []
        for own, is_word in zip(scores.unbind(1)[1:], real[..., None].unbind(1)[1:], strict=True):
            reached, parent = (totals[:, :, None] + steps).max(1)
            totals = torch.where(is_word, reached + own, totals)
            parents.append(torch.where(is_word, parent, stay))
        path = [totals.argmax(1, keepdim=True)]
        for parent in reversed(parents):
            path.append(parent.gather(1, path[-1]))
        return torch.cat(path[::-1], dim=1)

    def _with_ends(self, scores: Tensor, real: Tensor) -> Tensor:
        """In float64, with the scores for starting and ending added to those words' own."""
        places = torch.arange(scores.shape[1], device=scores.device)[:, None]
        is_last = places == real.sum(1)[:, None, None] - 1
        return scores.double() + (places == 0) * self.first + is_last * self.last


class _LogPartition(torch.autograd.Function):
    """The forward algorithm, summed over the sentences. The backward algorithm is its gradient.

    Both work on probabilities that are rescaled at each word (Rabiner 1989). A step is then one
    small matrix product, where logarithms would need an exponential for each pair of tags.
    """

    @staticmethod
    def forward(ctx: Any, scores: Tensor, steps: Tensor, real: Tensor) -> Tensor:
        scores, real = scores.transpose(0, 1).contiguous(), real.T[..., None]  # Words first.
        peaks, peak_step = scores.amax(2, keepdim=True), steps.max()
        own, moves = (scores - peaks).exp_(), (steps - peak_step).exp_()
        alphas, scales = own.clone(), torch.empty_like(peaks)
        before = None
        for alpha, scale in zip(alphas.unbind(), scales.unbind(), strict=True):
            if before is not None:
                alpha *= before @ moves
            alpha /= torch.sum(alpha, 1, keepdim=True, out=scale)
            before = alpha
        ctx.save_for_backward(alphas, own * real / scales, moves, real)
        return ((scales.log() + peaks) * real).sum() + peak_step * real[1:].sum()

    @staticmethod
    def backward(ctx: Any, by_total: Tensor) -> tuple[Tensor, Tensor, None]:
        alphas, own, moves, real = ctx.saved_tensors
        betas, ahead = torch.zeros_like(alphas), own.clone()
        betas[:-1], betas[-1] = ~real[1:], 1  # A sentence's last word has nothing ahead of it.
        after, back = None, moves.T.contiguous()
        for beta, weighted in zip(betas.unbind()[::-1], ahead.unbind()[::-1], strict=True):
            if after is not None:
                beta.addmm_(after, back)
            after = weighted.mul_(beta)
        expected_steps = alphas[:-1].flatten(0, 1).T @ ahead[1:].flatten(0, 1) * moves
        return (by_total * real * alphas * betas).transpose(0, 1), by_total * expected_steps, None
