"""Define a neural mass, and compare it with the built-in ones on the same data.

Run ``python examples/own_mass.py sub-01-ave.fif data/networks/auditory.toml standard novel``.
"""

import sys

import pandas as pd

import dcm
from dcm import Filter, Mass, Population, Projection, Scaling, Synapse, Value

GAIN = Scaling("excitatory gain")  # a free log scaling, one for each source
TWO_POPULATIONS = Mass(
    name="excitatory-inhibitory",
    filters=(
        Filter("excitation", Value(0.015, Scaling("excitatory time constant")), Value(4, GAIN)),
        Filter("inhibition", Value(0.030, Scaling("inhibitory time constant")), Value(16)),
        Filter("interneuron", Value(0.015), Value(4)),
    ),
    populations=(
        Population("pyramidal", ("excitation",), ("inhibition",), signal=1.0),
        Population("interneuron", ("interneuron",)),
    ),
    synapses=(
        Synapse("pyramidal", "interneuron", Value(40)),
        Synapse("interneuron", "inhibition", Value(30, Scaling("inhibition"))),
    ),
    projections=(
        Projection("forward", "pyramidal", (("excitation", 100),)),
        Projection("backward", "pyramidal", (("interneuron", 20),)),
        Projection("lateral", "pyramidal", (("excitation", 20),)),
    ),
    input=("excitation", 2.0),
    modulated=GAIN,
)


def main(file: str, network: str, *conditions: str, **options: int) -> pd.DataFrame:
    """Run the example; ``options`` go to ``dcm.fit``."""
    masses = {"Jansen-Rit": "jansen-rit", "microcircuit": "cmc", "our own": TWO_POPULATIONS}
    fits = {
        name: dcm.fit(file, network, conditions or None, mass=mass, **options)
        for name, mass in masses.items()
    }
    comparison = dcm.compare_fits(fits)
    print(comparison.round(2))
    return comparison


if __name__ == "__main__":
    main(*sys.argv[1:])
