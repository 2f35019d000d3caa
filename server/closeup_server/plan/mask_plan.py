"""Settles whether a detector's masks are served, and whether a classifier can use them."""

import logging
from dataclasses import replace

from closeup_server.config import BoxesConfig, ClassifierConfig, DetectorConfig
from closeup_server.errors import ConfigError
from closeup_server.networks.detectors import segmenters
from closeup_server.networks.detectors.source import Source

log = logging.getLogger(__name__)


def settle(table: str, config: BoxesConfig, source: Source) -> Source:
    """The result's reading has mask weights only if the masks are served."""
    joining, has_weights = source.joining, source.reading.mask_weights > 0
    boxes_only = replace(source, reading=replace(source.reading, mask_weights=0))
    if config.masks is False:
        return boxes_only
    if not joining or not joining.prototypes:
        if config.masks:
            cause = "a decoder gives only boxes" if config.decoder else f"{source.weights} has none"
            raise ConfigError(f"{table}.masks is true, but {cause}. Remove the key.")
        return boxes_only
    if not has_weights:
        obstacle = "Closeup reads masks only in YOLO's form, as prototypes with weights"
    elif isinstance(config, DetectorConfig) and config.tiles:
        obstacle = "masks can't go with tiles"
    else:
        return segmenters.with_prototypes(source, joining.names[0][0], joining.prototypes)
    if config.masks:
        raise ConfigError(f"{table}.masks is true, but {obstacle}.")
    log.warning(
        "%s gives only its boxes here, since %s. With %s.masks = false, this warning goes away.",
        *(source.weights, obstacle, table),
    )
    return boxes_only


def check_background(table: str, config: ClassifierConfig, finder: str, has_masks: bool) -> None:
    """For `background = "fill"`. `finder` is the table whose objects the classifier sees."""
    key = f'{table}.background = "fill"'
    if not has_masks:
        raise ConfigError(
            f"{key} needs masks, but [{finder}] gives none. Use a segmentation model, "
            "without tiles or masks = false; or remove the key."
        )
    if config.align or config.output == "text":
        other = "align" if config.align else 'output = "text"'
        raise ConfigError(f"{key} can't go with {other}. Remove one of them.")
