//! Planning, building and harvesting a workspace's images.
