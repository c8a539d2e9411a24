"""Compare your own models of your own network, on one recording.

Run ``python examples/compare_models.py sub-01-ave.fif standard novel``.
"""

import sys

import pandas as pd

import dcm

NETWORK = dcm.Network(
    name="right auditory",
    sources={"A1": (46, -14, 8), "IFG": (46, 20, 8)},  # MNI, mm
    forward=["A1->IFG"],
    backward=["IFG->A1"],
    inputs=["A1"],
)
# What the second condition changes, according to each hypothesis.
MODELS = {
    "nothing": [],
    "adaptation": ["intrinsic A1"],
    "forward": ["forward A1->IFG"],
    "recurrent": ["forward", "backward"],
}


def main(file: str, *conditions: str, **options: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Run the example; ``options`` go to the fitting functions."""
    # Models of one network are fitted together, each starting from the others' solutions.
    scored = dcm.fit_models(file, NETWORK, conditions or None, models=MODELS, **options)
    print(scored)

    # Any fits of the same data can be compared, even with different networks.
    alone = dcm.Network(sources={"A1": NETWORK.sources["A1"]}, inputs=["A1"])
    networks = {"two sources": NETWORK, "one source": alone}
    fits = {name: dcm.fit(file, n, conditions or None, **options) for name, n in networks.items()}
    comparison = dcm.compare_fits(fits)
    print(comparison.round(2))
    return scored.table, comparison


if __name__ == "__main__":
    main(*sys.argv[1:])
