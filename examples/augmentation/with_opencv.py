"""With OpenCV you draw the random numbers yourself. `Augmented` gives you the generator to draw them from."""

import cv2
import photos

import xsampler as xs


def transform(sample, rng):
    image, label = sample
    turn = cv2.getRotationMatrix2D((100, 100), angle=rng.uniform(-30, 30), scale=rng.uniform(0.8, 1.2))
    image = cv2.resize(cv2.warpAffine(image, turn, (200, 200)), (32, 32))
    return cv2.flip(image, 1) if rng.rand() < 0.5 else image, label


dataset = xs.Augmented(photos.Photos(), transform)

if __name__ == "__main__":
    for workers in (0, 2):
        photos.through_torch(dataset, workers)
    photos.through_mindspore(dataset, 2)
