"""A warm call must keep to the budget in `allocations=`."""

from orchestrator.gates.base import Expected, Fault, Judgement


def judge(counts: dict[str, int], expected: Expected) -> Judgement:
    if (budget := expected.promises.allocations) is None:
        return
    wanted = f"at most {budget} tensor allocations a call"
    if "allocations" not in counts:
        advice = "Only torch's tensors are counted, and this benchmark uses numpy alone."
        yield Fault("allocations", wanted, "no count", advice)
    elif counts["allocations"] > budget:
        found = f"{counts['allocations']} ({counts['allocated_bytes']:,} bytes)"
        yield Fault("allocations", wanted, found, "Those inside composite ops count too.")
