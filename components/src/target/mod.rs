//! What the engine knows about each GPU.
