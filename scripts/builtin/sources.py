"""Whose data the built-in models are fitted to. Their cards list every table."""

_SHARED = (
    "Bovy, Hogg & Roweis 2011, Annals of Applied Statistics 5, 1657",
    "Brown et al. 2014, ApJS 212, 18",
    "Temple, Hewett & Banerji 2021, MNRAS 508, 737",
    "Juric et al. 2008, ApJ 673, 864",
)
RADIO = {
    "credit": "Fitted to the spectroscopy of the LARGESS, Stripe 82 VLA, G4Jy, ATLAS and Roma-BZCAT teams, "
    "with photometry from WISE, SDSS, DES, the Legacy Surveys, Pan-STARRS and SWIRE. Distant galaxies and "
    "stars are simulated.",
    "citations": [
        "Ching et al. 2017, MNRAS 464, 1306",
        "Hodge et al. 2011, AJ 142, 3",
        "White et al. 2020, PASA 37, e018",
        "Norris et al. 2006, AJ 132, 2409",
        "Massaro et al. 2015, Ap&SS 357, 75",
        *_SHARED,
    ],
}
SKY = {
    "credit": "Fitted to the spectroscopy of the SDSS, BOSS, eBOSS, DESI, SPIDERS and LARGESS teams, to "
    "Milliquas and to compilations of dwarfs and distant quasars. Field stars are simulated from the XDQSO "
    "densities, and the faintest galaxies from templates.",
    "citations": [
        "Schneider et al. 2007, AJ 134, 102",
        "Ross et al. 2013, ApJ 773, 14",
        "DESI Collaboration 2025, arXiv:2503.14745",
        "Prakash et al. 2016, ApJS 224, 34",
        "Flesch 2023, Open Journal of Astrophysics 6, 49",
        "Bovy et al. 2011, ApJ 729, 141",
        "DiPompeo et al. 2015, MNRAS 452, 3124",
        "Hopkins, Richards & Hernquist 2007, ApJ 654, 731",
        *_SHARED,
    ],
}
