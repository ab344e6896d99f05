"""The engines that streamagg is compared with. Each runs in an environment of its own."""
