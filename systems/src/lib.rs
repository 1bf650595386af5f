//! The analyses and passes of wavelift.
