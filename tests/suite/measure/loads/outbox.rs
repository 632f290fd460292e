//! Many, large and failing sends.
