"""train.py DIRECTORY START_METHOD: one epoch of an ordinary image classifier. Prints its losses."""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms


def main(directory, start_method):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    images = datasets.ImageFolder(
        directory, transforms.Compose([transforms.Grayscale(), transforms.ToTensor()]))
    batches = DataLoader(images, batch_size=250, shuffle=True, num_workers=2,
                         multiprocessing_context=start_method)
    model = nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, 64), nn.ReLU(),
                          nn.Linear(64, len(images.classes)))
    optimizer = torch.optim.Adam(model.parameters())

    for inputs, labels in batches:
        loss = nn.functional.cross_entropy(model(inputs), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(loss.item())


if __name__ == "__main__":
    main(*sys.argv[1:])
