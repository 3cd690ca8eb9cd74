//! Pins, plans and builds an agent's workspace image.
