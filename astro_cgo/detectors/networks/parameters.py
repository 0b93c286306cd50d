"""The tunable constants of the networks' inference."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class InferenceParameters:
    """What turns a model's outputs into sources. A change to any of these needs no retraining.

    Unless its comment gives another origin, a value was chosen by trial on simulated fields, with the
    shipped model. A logit is the log of the odds that the model gives for a source being real. "Input
    pixels" are the network's, in which the PSF's FWHM is 1.9 to 5.8 (see `inputs.Inputs`). A mask's value is
    the log of the source's light over that at its segment's edge.
    """

    # Tiles. These three trade memory for time.
    tile_size: int = 1280  # input pixels: the longest side of a tile's core
    tile_margin: int = 160  # input pixels read around the core; a multiple of the coarsest stride
    boxes_per_batch: int = 2048  # in one run of the heads

    # The second pass of the heads, on the refined box.
    redraw_log_size_change: float = 0.15  # the mask is drawn again if the box's log size changed by more
    rescore_logit: float = 1.5  # a box with a lower logit gets the mean of both passes

    # Giant galaxies, which are taken from a binned image. A radius is that of a circle of the mask's area.
    giant_radius: float = 50  # input pixels: the binned image is searched for larger sources
    always_redrawn_radius: float = 110  # input pixels: a larger source always takes the binned image's mask
    redrawn_size_ratio: float = 1.3  # a smaller one takes it if that mask is this many times larger
    giant_logit: float = 2.0  # above which a giant is added with no counterpart, and a rival to one is kept
    counterpart_distance: float = 0.5  # the giant's half-light radii: how far off its counterpart may be centred
    counterpart_size_ratio: float = 0.2  # the least radius of a counterpart, over the giant's
    duplicate_size_ratio: float = 0.5  # a second counterpart that is larger than this is a duplicate

    # Acceptance by the classifier.
    min_logit: float = 0.05  # at the default alpha, and at any alpha for a source that cannot be noise
    certain_snr_excess: float = 1.0  # sigmas above the threshold at which a source cannot be noise
    logit_per_log_alpha: float = 1.1  # how much lower any other may score, for each factor of e in alpha
    diffuse_logit_bonus: float = 1.0  # the classifier under-scores faint, diffuse sources that the tree finds too
    diffuse_min_radius: float = 2.0  # FWHMs: the half-light radius above which a source is diffuse
    diffuse_max_snr: float = 3.0  # times the threshold: the peak S/N below which it is faint

    # Acceptance by significance.
    snr_slack: float = 0.12  # sigmas below the threshold that are allowed, as the classifier rejects some noise
    tuned_snr_slack: float = 0.6  # the same for a fine-tuned model, whose PSF the round filter may not match
    min_extra_smoothing: float = 0.6  # filter sigmas: a source that needs less is not tested at its own scale

    # From masks to segments.
    core_depth: float = 0.35  # a source keeps the pixels where its mask is within this of its peak
    fringe_level: float = -0.5  # a bright pixel that is in no mask goes to the highest, if that is above this
    outskirts_radius: float = 40  # input pixels: a larger source also takes bright light, and its node's pixels
    outskirts_size_ratio: float = 0.4  # the least radius of a source that takes a node's pixels, over the node's
    parent_area_ratio: float = 3.0  # the least area of a parent's box, over its child's
    surrounding_radius: float = 1.3  # half-widths of a box: the ring on which a surrounding segment is sought

    # Bright peaks that the network passed over.
    unclaimed_snr: float = 30.0  # no higher peak is left without a label
    unclaimed_contrast: float = 3.0  # its segment ends this far below that S/N, and it tops its rim by this factor
