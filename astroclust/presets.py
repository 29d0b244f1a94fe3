"""The filters of the surveys that astroclust knows by name.

Each band gives its curve's name in speclite or sedpy, its mean wavelength in Å, A / E(B-V), and
AB less Vega. The numbers are those that `curves.read_band` computes, apart from these published
ones: the extinction of SDSS and Pan-STARRS (Schlafly & Finkbeiner 2011, Table 6) and of DECam and
WISE (the Legacy Surveys' own), and WISE's Vega offsets (its Explanatory Supplement).

After a change here, run scripts/build_color_models.py.
"""

from astroclust.curves import Band, Filters

_SDSS = {
    "u": Band("sdss2010-u", 3577, 4.239, 0.889),
    "g": Band("sdss2010-g", 4669, 3.303, -0.101),
    "r": Band("sdss2010-r", 6158, 2.285, 0.143),
    "i": Band("sdss2010-i", 7477, 1.698, 0.357),
    "z": Band("sdss2010-z", 8877, 1.263, 0.516),
}
_DECAM = {
    "u": Band("decam2014-u", 3825, 3.995, 0.323),
    "g": Band("decamDR1-g", 4772, 3.214, -0.091),
    "r": Band("decamDR1-r", 6389, 2.165, 0.182),
    "i": Band("decamDR1-i", 7790, 1.592, 0.408),
    "z": Band("decamDR1-z", 9149, 1.211, 0.518),
}
_WISE = {
    "w1": Band("wise2010-W1", 33462, 0.184, 2.699),
    "w2": Band("wise2010-W2", 45952, 0.113, 3.339),
}

FILTERS = (
    Filters(
        "sdss",
        ("s82", "stripe82", "coadd"),
        _SDSS,
        left_out={"u": "SDSS sees red galaxies in u only where noise has brightened them"},
    ),
    Filters(
        "decam",
        ("des", "legacy", "legacy-south", "ls", "decals"),
        _DECAM | {"y": Band("decamDR1-Y", 9889, 1.064, 0.569)} | _WISE,
        total_band="z",
    ),
    Filters(
        "legacy-north",
        ("bass", "mzls", "ls-north"),
        {
            "g": Band("BASS-g", 4721, 3.247, -0.097),
            "r": Band("BASS-r", 6370, 2.174, 0.179),
            "z": Band("MzLS-z", 9179, 1.201, 0.519),
        }
        | _WISE,
        total_band="z",
    ),
    Filters(
        "ps1",
        ("pan-starrs", "panstarrs"),
        {
            "g": Band("panstarrs-g", 4814, 3.172, -0.088),
            "r": Band("panstarrs-r", 6174, 2.271, 0.144),
            "i": Band("panstarrs-i", 7516, 1.682, 0.363),
            "z": Band("panstarrs-z", 8664, 1.322, 0.507),
            "y": Band("panstarrs-y", 9617, 1.087, 0.539),
        },
    ),
    Filters(
        "hsc",
        ("hsc-ssp",),
        {
            "g": Band("hsc2017-g", 4755, 3.222, -0.095),
            "r": Band("hsc2017-r2", 6182, 2.270, 0.144),
            "i": Band("hsc2017-i2", 7706, 1.617, 0.394),
            "z": Band("hsc2017-z", 8897, 1.263, 0.513),
            "y": Band("hsc2017-y", 9762, 1.077, 0.548),
        },
    ),
    Filters(
        "kids-viking",
        ("kids",),
        # Neither library has OmegaCAM's curves, so those of SDSS, which they copy, stand in.
        {band: _SDSS[band] for band in "ugri"}
        | {
            "z": Band("vista_vircam_Z", 8782, 1.294, 0.510),
            "y": Band("vista_vircam_Y", 10204, 0.996, 0.600),
            "j": Band("vista_vircam_J", 12505, 0.705, 0.916),
            "h": Band("vista_vircam_H", 16388, 0.460, 1.360),
            "ks": Band("vista_vircam_Ks", 21456, 0.313, 1.824),
        },
        total_band="r",
    ),
    Filters(
        "cfhtls",
        ("cfhtlens",),
        {
            "u": Band("cfht_megacam_us_9301", 3813, 4.015, 0.318),
            "g": Band("cfht_megacam_gs_9401", 4833, 3.163, -0.088),
            "r": Band("cfht_megacam_rs_9601", 6224, 2.248, 0.154),
            "i": Band("cfht_megacam_is_9701", 7651, 1.635, 0.385),
            "z": Band("cfht_megacam_zs_9801", 8848, 1.281, 0.515),
        },
    ),
    Filters(
        "euclid",
        ("euclid-wide",),
        # The ground-based bands are those of the southern sky.
        {band: _DECAM[band] for band in "ugr"}
        | {"vis": Band("Euclid-VIS", 7075, 1.878, 0.280)}
        | {band: _DECAM[band] for band in "iz"}
        | {
            "y": Band("Euclid-Y", 10746, 0.922, 0.681),
            "j": Band("Euclid-J", 13537, 0.631, 1.039),
            "h": Band("Euclid-H", 17562, 0.421, 1.471),
        },
        total_band="vis",
    ),
    Filters(
        "rubin",
        ("lsst",),
        {
            "u": Band("lsst2023-u", 3703, 4.116, 0.610),
            "g": Band("lsst2023-g", 4747, 3.225, -0.094),
            "r": Band("lsst2023-r", 6180, 2.271, 0.144),
            "i": Band("lsst2023-i", 7529, 1.677, 0.365),
            "z": Band("lsst2023-z", 8663, 1.324, 0.507),
            "y": Band("lsst2023-y", 9734, 1.083, 0.547),
        },
    ),
)
