"""Fit a network to one recording, and look at the result.

Run ``python examples/fit_recording.py sub-01-ave.fif data/networks/auditory.toml standard novel``.
"""

import sys
from pathlib import Path

import mne

import dcm


def main(file: str, network: str, *conditions: str, out: Path = Path(), **options: int) -> dcm.Fit:
    """Run the example; ``options`` go to ``dcm.fit``."""
    evokeds = mne.read_evokeds(file, verbose="error")  # Epochs, or just the path, would do too
    fit = dcm.fit(evokeds, network, conditions or None, window=(0, 0.5), **options)
    print(fit)

    # What the conditions change, on a log scale, with 90% intervals.
    print(fit.parameters.query("kind == 'modulation'")[["mean", "lower", "upper"]].round(2))

    # Predictions are mne.Evoked objects, so MNE can measure and plot them.
    for condition, evoked in fit.predicted.items():
        channel, latency = evoked.get_peak()
        print(f"{condition}: the predicted peak is at {channel}, {1000 * latency:.0f} ms")

    dcm.plot_fit(fit).savefig(out / "fit.png")
    fit.save(out / "fit.nc")
    return fit


if __name__ == "__main__":
    main(*sys.argv[1:])
