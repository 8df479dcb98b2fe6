"""One rank of a small run over gloo: `python ranks.py FOLDER RANK RANKS DEVICE`.

It saves the gradient of one global batch, and the weights after a run on uneven shards.
"""

import functools
import sys

import torch
import torch.distributed as dist

from raywe.config.seq2seq import Seq2SeqSettings
from raywe.seq2seq.architectures import build_network
from raywe.seq2seq.learning import translation_loss
from raywe.training.loop import Batch, Task, Trainer
from raywe.training.team import Team

SETTINGS = Seq2SeqSettings(
    dim=16, layers=1, dropout=0, precision="fp32", epochs=3, optimizer="sgd", lr=0.1, validations=2
)


def batch_of(rows):
    """Some of 12 fixed pairs, whose targets have 1 to 6 tokens."""
    source, target = torch.randint(4, 20, (2, 12, 6), generator=torch.Generator().manual_seed(0))
    target = (target * (torch.arange(6) <= torch.arange(12)[:, None] % 6))[rows]
    return Batch((source[rows], target), len(target), int((target != 0).sum()))


def trainer_for(batches, device, team=None, **changes):
    torch.manual_seed(0)
    settings = SETTINGS.replace(**changes)
    network = build_network(settings, 20, 20, True).to(device)
    loss = functools.partial(translation_loss, network, settings)
    task = Task(network, loss, lambda epoch: batches, 12, [batch_of(slice(None))])
    return Trainer(task, settings, team)


def main(folder, rank, ranks, device):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=ranks)
    team = Team(distributed=True)
    trainer = trainer_for([], device, team, clip=1e9)
    trainer.step([batch_of(slice(3, 12) if rank else slice(3))])
    gradient = trainer.weights.gradients[0].cpu()
    # Rank 1 has one batch an epoch, and rank 0 has three.
    rows = [[9, 10, 11]] if rank else [[0, 1, 2], [3, 4, 5], [6, 7, 8]]
    trainer = trainer_for([batch_of(some) for some in rows], device, team)
    trainer.run()
    torch.save([gradient, *trainer.weights.snapshot()], f"{folder}/{rank}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
