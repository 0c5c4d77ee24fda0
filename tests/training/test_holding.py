import torch

from training import eyes
from training.drawing import draw_examples
from training.holding import Hold
from training.method import make_method


def test_networks_are_pulled_back_on_rendered_eyes_but_not_on_a_users():
    torch.manual_seed(0)
    method = make_method("whole-eye")
    method.start_from(method.SHIPPED)
    hold = Hold(method, "cpu")
    images, labels = map(torch.from_numpy, draw_examples(method.draw, (1,), 8))
    at_the_start = hold.losses(images, labels)["drift"].item()

    last_biases = [list(network.parameters())[-1] for network in method.children()]
    with torch.no_grad():
        for bias in last_biases:
            bias += 1
    (drift := hold.losses(images, labels)["drift"]).backward()
    assert drift.item() > 10 * at_the_start
    assert all((bias.grad > 0).all() for bias in last_biases)
    labels[:, eyes.SLACK] = 0.5  # as a person's labels have
    assert hold.losses(images, labels)["drift"] == 0
