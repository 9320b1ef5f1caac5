"""From a URI or a text to XML."""
