"""What a run or an evaluation returns."""

from typing import Any


class Result(dict[str, Any]):
    """The content of `result.json`. Its keys are also attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def describe(self) -> list[str]:
        low, high = self["top1_interval"]
        lines = [
            f"Top-1 {self['top1']:.1%} (95% interval {low:.1%} to {high:.1%}), "
            f"top-5 {self['top5']:.1%}, mean class accuracy {self['mean_class_accuracy']:.1%}, "
            f"on {self['test_clips']}{' synthetic' * self['synthetic']} test clips"
        ]
        if seen := self["test_clips_in_train"]:
            rest = self["top1_without_duplicates"]
            lines.append(
                f"The weights were trained on {seen} of the test clips, or on copies of them"
                + ("" if rest is None else f": top-1 on the others is {rest:.1%}")
            )
        if self.get("trained_on_unknown_clips"):
            lines.append("The weights were trained on unknown clips, which may include test clips")
        if errors := self.get("prediction"):
            lines.append(
                f"Decoder error on the test clips {errors['error']:.4f}, "
                f"against {errors['baseline_error']:.4f} for {errors['baseline']}"
            )
        return lines
