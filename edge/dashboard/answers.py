"""An answer is what the model or a person says of a view: a disease's name, or else the status."""

ALL_DAMAGE = ""  # stands where a disease's name would, in tallies and thresholds
UNKNOWN, HEALTHY, NOT_TEA, UNUSABLE = "unknown", "healthy", "not_tea", "unusable"
NOT_JUDGED = (NOT_TEA, UNUSABLE)
NOT_DAMAGE = (HEALTHY, *NOT_JUDGED)
IS_DAMAGE = f"coalesce(reviewed, answer) NOT IN {NOT_DAMAGE}"
WORDS = {ALL_DAMAGE: "All damage", UNKNOWN: "Unnamed damage", NOT_TEA: "Not tea", UNUSABLE: "Cannot tell"}


def answer_of(status: str, label: str | None) -> str:
    if status != "diseased":
        return status
    return label if label and label not in NOT_DAMAGE else UNKNOWN


def in_words(answer: str | None) -> str:
    words = WORDS.get(answer or ALL_DAMAGE) or str(answer).replace("_", " ")
    return words[:1].upper() + words[1:]
