"""IRON's classes for describing a design. They only take notes, which `assembly` reads."""
