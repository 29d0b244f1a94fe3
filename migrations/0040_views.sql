-- Every view. It comes after the tables that it reads, and is made anew at each release.
DROP VIEW results;
DROP VIEW memberships;
DROP VIEW xray;

-- A flux whose band the user has stated comes before a published luminosity. Otherwise that comes
-- first, since published fluxes are often not corrected for absorption.
CREATE VIEW xray AS
SELECT
    id, flux, flux_err,
    coalesce((SELECT min_kev FROM flux_bands AS b WHERE candidate_id = id AND b.flux = c.flux),
        flux_min_kev) AS flux_min_kev,
    coalesce((SELECT max_kev FROM flux_bands AS b WHERE candidate_id = id AND b.flux = c.flux),
        flux_max_kev) AS flux_max_kev,
    luminosity, luminosity_err, luminosity_min_kev, luminosity_max_kev,
    m500_known_msun, m500_known_msun_err,
    CASE WHEN flux > 0 AND flux = (SELECT b.flux FROM flux_bands AS b WHERE candidate_id = id)
             THEN 'flux'
         WHEN luminosity > 0 AND luminosity_min_kev IS NOT NULL THEN 'luminosity'
         WHEN flux > 0 AND flux_min_kev IS NOT NULL THEN 'flux' END AS lx_origin
FROM candidates AS c;

-- Each detection with its review applied. p is the chosen peak where that is not the first; what
-- was measured for the first alone is then NULL. v.members_ra is set where review has had the
-- members counted again.
CREATE VIEW reviewed_detections AS
SELECT
    d.run_id, d.number, d.candidate, d.ra, d.dec, d.position_err_arcsec,
    d.status AS computed_status, v.verdict,
    -- The eye cannot confirm what the survey does not cover.
    CASE WHEN v.verdict = 'accept' AND d.status != 'no_data' THEN 'confirmed'
         WHEN v.peak IS NULL THEN d.status
         WHEN p.p_false <= r.max_p_false THEN 'confirmed'
         WHEN p.p_false > r.max_p_false THEN 'unconfirmed'
         ELSE 'unjudged' END AS status,
    CASE WHEN v.verdict = 'reject' OR d.status = 'no_data' THEN NULL
         WHEN v.verdict = 'accept' THEN 'review'
         WHEN v.peak IS NULL THEN d.confirmed_by
         WHEN p.p_false <= r.max_p_false THEN 'photometry' END AS confirmed_by,
    coalesce(v.peak, 1) AS peak,
    iif(v.peak, p.z_phot, d.z_phot) AS z_phot,
    iif(v.peak, p.z_phot_err, d.z_phot_err) AS z_phot_err,
    iif(v.peak, p.score, d.score) AS score,
    iif(v.peak, p.p_false, d.p_false) AS p_false,
    iif(v.peak, p.p_real, d.p_real) AS p_real,
    iif(v.peak, NULL, d.spec_score) AS spec_score,
    iif(v.peak, NULL, d.p_false_spec) AS p_false_spec,
    iif(v.peak, NULL, d.shares_members_with) AS shares_members_with,
    iif(v.peak, NULL, d.details) AS details,
    iif(v.members_ra IS NULL, iif(v.peak, p.richness, d.richness), v.richness) AS richness,
    iif(v.members_ra IS NULL, iif(v.peak, p.richness_err, d.richness_err), v.richness_err)
        AS richness_err,
    coalesce(v.members_z, p.z_phot, d.z_richness, d.z_phot) AS z_richness,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.n_members, v.n_members) AS n_members,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.masked_fraction, v.masked_fraction)
        AS masked_fraction,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.z_spec, v.z_spec) AS z_spec,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.z_spec_err, v.z_spec_err) AS z_spec_err,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.n_spec, v.n_spec) AS n_spec,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.sigma_v, v.sigma_v) AS sigma_v,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.sigma_v_err, v.sigma_v_err) AS sigma_v_err,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.z_spec_rival, v.z_spec_rival) AS z_spec_rival,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.n_spec_rival, v.n_spec_rival) AS n_spec_rival,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.z_spec_weighted, NULL) AS z_spec_weighted,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.f_cont, NULL) AS f_cont,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.reason, NULL) AS reason,
    coalesce(v.center_ra, iif(v.peak, p.center_ra, d.center_ra)) AS center_ra,
    coalesce(v.center_dec, iif(v.peak, p.center_dec, d.center_dec)) AS center_dec,
    iif(coalesce(v.peak, v.center_ra) IS NULL, d.center_err_arcmin, NULL) AS center_err_arcmin,
    iif(coalesce(v.peak, v.center_ra) IS NULL, d.center_offset_arcmin, v.center_offset_arcmin)
        AS center_offset_arcmin,
    iif(coalesce(v.peak, v.center_ra, v.z) IS NULL, d.center_offset_kpc, v.center_offset_kpc)
        AS center_offset_kpc,
    iif(coalesce(v.peak, v.z) IS NULL, d.density_500kpc, NULL) AS density_500kpc,
    iif(coalesce(v.peak, v.z) IS NULL, d.density_1arcmin, NULL) AS density_1arcmin,
    iif(coalesce(v.peak, v.z) IS NULL, d.flag_500kpc, NULL) AS flag_500kpc,
    iif(coalesce(v.peak, v.z) IS NULL, d.flag_1arcmin, NULL) AS flag_1arcmin,
    iif(coalesce(v.center_ra, v.z) IS NULL, d.r200_kpc, NULL) AS r200_kpc,
    iif(coalesce(v.center_ra, v.z) IS NULL, d.r200_kpc_err, NULL) AS r200_kpc_err,
    iif(coalesce(v.center_ra, v.z) IS NULL, d.m200_msun, NULL) AS m200_msun,
    iif(coalesce(v.center_ra, v.z) IS NULL, d.m200_msun_err, NULL) AS m200_msun_err,
    d.p_false_floor, d.ambiguous, d.covered_fraction, d.depth_mag, d.z_max, d.z_complete,
    d.cz, d.cz_err, d.estimator, d.r200_coverage,
    v.z AS z_review, v.z_err AS z_review_err, v.changes AS review, v.note AS review_note,
    v.warning AS review_warning, v.reviewer AS reviewed_by, v.created_at AS reviewed_at,
    v.votes, v.n_accept, v.n_reject, v.n_unsure, v.dispute, v.settled_by,
    c.id AS candidate_id, c.z_known, c.z_known_kind
FROM detections AS d
JOIN runs AS r ON r.id = d.run_id
LEFT JOIN reviews AS v ON v.run_id = d.run_id AND v.number = d.number
LEFT JOIN peaks AS p ON p.run_id = d.run_id AND p.number = d.number AND p.peak = v.peak
-- A candidate is a name at a place, to 3 arcsec: lists reuse names. The fraction is Bhaskara's
-- approximation of cos(dec), since SQLite may lack the function.
LEFT JOIN candidates AS c ON r.command IN ('cluster', 'dynamics') AND c.name = d.candidate
    AND abs(c.dec - d.dec) <= 3 / 3600.0
    AND min(abs(c.ra - d.ra), 360 - abs(c.ra - d.ra))
        * (32400 - 4 * d.dec * d.dec) / (32400 + d.dec * d.dec) <= 3 / 3600.0;

CREATE VIEW results AS
SELECT
    run_id, candidate, ra, dec, iif(verdict = 'reject', 'rejected', status) AS status,
    z_phot, z_phot_err, z_spec, n_spec, sigma_v, richness, n_members, p_false,
    center_ra, center_dec,
    CASE z_best_origin WHEN 'photometric' THEN z_phot WHEN 'spectroscopic' THEN z_spec
        WHEN 'known' THEN z_known WHEN 'review' THEN z_review END AS z_best,
    CASE z_best_origin WHEN 'photometric' THEN z_phot_err WHEN 'spectroscopic' THEN z_spec_err
        WHEN 'review' THEN z_review_err END AS z_best_err,
    z_best_origin, z_known, z_spec_err, z_spec_weighted, sigma_v_err, richness_err, score,
    p_false_floor, f_cont, center_err_arcmin, center_offset_arcmin,
    CASE coalesce(z_best_origin, status) WHEN 'known' THEN kpc_per_arcmin * center_offset_arcmin
        WHEN 'unconfirmed' THEN NULL ELSE center_offset_kpc END AS center_offset_kpc,
    ambiguous, shares_members_with, covered_fraction, masked_fraction, depth_mag, z_max,
    density_500kpc, density_1arcmin, flag_500kpc, flag_1arcmin,
    cz, cz_err, r200_kpc, r200_kpc_err, m200_msun, m200_msun_err, details,
    number, computed_status, peak, review, review_note, review_warning, reviewed_by, reviewed_at,
    m.match_status, m.match_catalog, m.match_name, m.match_z, m.match_offset_arcmin,
    m.match_offset_kpc, m.compared_with,
    x.flux, x.flux_err, x.flux_min_kev, x.flux_max_kev,
    position_err_arcsec, z_spec_rival, n_spec_rival, p_real, k.p_real_note,
    votes, n_accept, n_reject, n_unsure, dispute, settled_by, estimator, reason, r200_coverage,
    z_known_kind, x.luminosity, x.luminosity_err, x.luminosity_min_kev, x.luminosity_max_kev,
    x.lx_origin,
    g.central_id, g.central_probability, g.central_mag, g.central_z_spec, g.magnitude_gap,
    candidate_id, confirmed_by, spec_score, p_false_spec,
    iif(richness IS NULL, NULL, z_richness) AS z_richness, z_complete,
    z_richness <= z_complete AS volume_limited, x.m500_known_msun, x.m500_known_msun_err
FROM (
    SELECT d.*, n.kpc_per_arcmin,
        CASE WHEN z_review IS NOT NULL THEN 'review'
             -- Such a peak is as good as noise, and the spectra were chosen near it.
             WHEN status IN ('unconfirmed', 'no_data') THEN iif(z_known > 0, 'known', NULL)
             WHEN z_spec IS NOT NULL THEN 'spectroscopic'
             -- z_known stands in for z_phot on request, or if it is spectroscopic and agrees
             -- within three sigma, held between 0.0167 and 0.05 times 1 + z.
             WHEN n.z AND peak = 1
                 AND (SELECT value FROM physics_settings WHERE name = 'prefer_z_known')
                 OR z_known_kind = 'spectroscopic' AND abs(z_phot - n.z) <= max(0.0167 * (1 + n.z),
                     min(0.05 * (1 + n.z), 3 * coalesce(z_phot_err, 1))) THEN 'known'
             WHEN z_phot IS NOT NULL THEN 'photometric' END AS z_best_origin
    FROM reviewed_detections AS d
    LEFT JOIN known_redshifts AS n ON n.run_id = d.run_id AND n.number = d.number AND n.z = z_known
)
LEFT JOIN calibrations AS k USING (run_id)
LEFT JOIN xray AS x ON x.id = candidate_id
LEFT JOIN matches AS m USING (run_id, number)
LEFT JOIN centrals AS g USING (run_id, number);

-- Members that were measured again are stored as peak 0.
CREATE VIEW memberships AS
SELECT
    d.run_id, d.candidate, m.galaxy, m.ra, m.dec, m.probability, m.is_member,
    iif(v.center_ra IS NULL, m.center_probability, NULL) AS center_probability,
    m.separation_arcmin, m.mag, m.z_phot, m.z_spec, m.cz, m.subcluster, d.number,
    m.probability_r200, m.red_probability
FROM detections AS d
LEFT JOIN reviews AS v ON v.run_id = d.run_id AND v.number = d.number
JOIN members AS m ON m.run_id = d.run_id AND m.number = d.number
    AND m.peak = iif(v.members_ra IS NULL, coalesce(v.peak, 1), 0);
