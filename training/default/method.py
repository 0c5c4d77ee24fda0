"""Two networks that see only the pupil. The regressor learns on the classifier's own mistakes."""

import torch
from torch import Tensor

from training import eyes
from training.augment import expose
from training.compact import CompactMethod
from training.default.losses import classifier_losses, random_overview, regressor_losses
from training.default.networks import CLOSE_UP_PX, OVERVIEW_PX, Classifier, Regressor, folded
from training.method import Network


class DefaultMethod(CompactMethod):
    BATCH = {"cpu": 48, "cuda": 512}  # noqa: RUF012
    RATES, FINE_TUNING_RATES = (3e-3, 0.008), (2e-4, 0.002)
    REPLAYABLE = True
    draw = staticmethod(eyes.draw_eye)
    examples = staticmethod(eyes.read_eyes)

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.classifier, self.regressor = Classifier(), Regressor()

    def losses(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        images = images.float()
        view = random_overview(labels)
        values = self.classifier(expose(view.sample(images, OVERVIEW_PX, OVERVIEW_PX)))
        maps = values[:, 1:].view(len(values), 5, -1)
        pupil = labels[:, eyes.CENTRE].where(labels[:, eyes.CLOSED, None] < 0.7, torch.nan)
        losses = classifier_losses(values[:, 0], maps, view, labels, pupil)[0]
        return losses | regressor_losses(self.regressor, images, maps.detach(), view, labels)

    def optimizers(self) -> list[torch.optim.Optimizer]:
        hidden: list[Tensor] = [it for it in self.parameters() if it.ndim > 1 and len(it) > 8]
        return self.adam_and_muon(hidden, adam_decay=0)

    def networks(self) -> dict[str, Network]:
        return {
            "classifier": Network(folded(self.classifier), (1, OVERVIEW_PX, OVERVIEW_PX)),
            "regressor": Network(folded(self.regressor), (1, CLOSE_UP_PX, CLOSE_UP_PX)),
        }
