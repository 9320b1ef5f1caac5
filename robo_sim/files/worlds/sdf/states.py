"""The <state> that Gazebo saves with a world. Its poses are in the world's frame, and they win."""

from xml.etree.ElementTree import Element, SubElement

from robo_sim.core.geometry import Floats
from robo_sim.files.worlds.sdf.poses import offset_of
from robo_sim.files.worlds.sdf.shapes.geometry import sizes_in


class State:
    """That of the world, a model or a link. One that wasn't saved changes nothing."""

    def __init__(self, element: Element | None = None) -> None:
        self._element = Element("") if element is None else element
        self._owner = f"the saved state of {self._element.get('name', '')}"
        # SDF 1.12 renamed <model> to <model_state>, and <link> likewise.
        self._models, self._links = (
            {child.get("name", ""): child for child in self._element if child.tag in tags}
            for tags in (("model", "model_state"), ("link", "link_state"))
        )
        # Before SDF 1.7 an include had no state of its own, and its links were NAME::LINK here.
        for name, link in self._links.items():
            model, _, inner = name.partition("::")
            if inner:
                renamed = SubElement(
                    self._models.setdefault(model, Element("")), "link", name=inner
                )
                renamed.extend(link.findall("pose"))

    def model(self, name: str) -> "State":
        """Of a model directly inside this."""
        return State(self._models.get(name))

    def link(self, name: str) -> "State":
        """Of a link of this model."""
        return State(self._links.get(name))

    def frame(self, unsaved: Floats) -> Floats:
        """Where it was when the world was saved."""
        has_pose = self._element.find("pose") is not None
        return offset_of(self._element, self._owner).transform if has_pose else unsaved

    @property
    def scale(self) -> list[float]:
        """Gazebo's Save World writes a resized model with its first sizes, and this factor."""
        return sizes_in(self._element, "scale", "1 1 1", self._owner)

    @property
    def deleted(self) -> set[str]:
        """The names of the world's models that are gone."""
        return {(name.text or "").strip() for name in self._element.findall("deletions/name")}
