"""The class whose state_dict release 0.1 stored, as a user's own code would still have it."""

import torch
from torch import Tensor, nn

import warpbox
from warpbox.nn import FlexConv, FlexConvTranspose, FlexPool


class EveryOperator(nn.Module):
    """Takes a uint8 image's pixels for a point cloud, and learns a box from it."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = FlexConv(3, 8, k=4, dims=2)
        self.pool = FlexPool()
        self.up = FlexConvTranspose(8, 4, k=4, dims=2)

    def forward(self, image: Tensor) -> Tensor:
        """From `[3, H, W]` to a loss."""
        pixels = warpbox.flip_normalize(image[None], [0.5, 0.5, 0.5], [0.25, 0.25, 0.25])
        features = warpbox.scale(warpbox.vflip(warpbox.hflip(pixels)), 0.5, 1.0, activation="relu")
        positions = torch.ones_like(pixels[0, 0]).nonzero().t()[None].float()
        neighbors, _ = warpbox.knn(positions, 4)
        hidden = self.pool(self.conv(features.flatten(2), positions, neighbors), neighbors)
        shift = self.up(hidden, positions, neighbors).mean(2).tanh()

        targets = torch.tensor([[9.0, 9.0, 12.0, 12.0], [1.0, 1.0, 5.0, 6.0]], device=image.device)
        box = torch.tensor([[0.0, 0.0, 4.0, 4.0]], device=image.device) + shift
        matches, _ = warpbox.match_boxes(targets, box, 0.5, 0.4, allow_low_quality=True)
        loss = warpbox.box_iou_loss(box, targets[matches], kind="ciou", reduction="sum")
        return loss + warpbox.box_iou(box, targets, kind="giou")[0, 0]
