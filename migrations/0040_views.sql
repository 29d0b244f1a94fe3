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
    CASE WHEN flux > 0 AND flux = (SELECT b.flux FROM flux_bands AS b WHERE candidate_id = id)
             THEN 'flux'
         WHEN luminosity > 0 AND luminosity_min_kev IS NOT NULL THEN 'luminosity'
         WHEN flux > 0 AND flux_min_kev IS NOT NULL THEN 'flux' END AS lx_origin
FROM candidates AS c;

-- p is the chosen peak where that is not the first. What was measured for the first alone is
-- then NULL. v.members_ra is set where review has had the members measured again.
CREATE VIEW results AS
SELECT
    d.run_id, d.candidate, d.ra, d.dec,
    CASE WHEN v.verdict = 'accept' THEN 'confirmed'
         WHEN v.verdict = 'reject' THEN 'rejected'
         WHEN v.peak IS NULL THEN d.status
         WHEN p.p_false <= r.max_p_false THEN 'confirmed'
         WHEN p.p_false > r.max_p_false THEN 'unconfirmed'
         ELSE 'unjudged' END AS status,
    iif(v.peak, p.z_phot, d.z_phot) AS z_phot,
    iif(v.peak, p.z_phot_err, d.z_phot_err) AS z_phot_err,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.z_spec, v.z_spec) AS z_spec,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.n_spec, v.n_spec) AS n_spec,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.sigma_v, v.sigma_v) AS sigma_v,
    iif(v.members_ra IS NULL, iif(v.peak, p.richness, d.richness), v.richness)
        AS richness,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.n_members, v.n_members) AS n_members,
    iif(v.peak, p.p_false, d.p_false) AS p_false,
    coalesce(v.center_ra, iif(v.peak, p.center_ra, d.center_ra)) AS center_ra,
    coalesce(v.center_dec, iif(v.peak, p.center_dec, d.center_dec)) AS center_dec,
    coalesce(v.z, iif(coalesce(v.peak, v.members_ra) IS NULL, d.z_spec, v.z_spec), n.z,
        iif(v.peak, p.z_phot, d.z_phot)) AS z_best,
    CASE WHEN v.z IS NOT NULL THEN v.z_err
         WHEN n.z IS NOT NULL THEN NULL
         WHEN iif(coalesce(v.peak, v.members_ra) IS NULL, d.z_spec, v.z_spec) IS NULL
             THEN iif(v.peak, p.z_phot_err, d.z_phot_err)
         ELSE iif(coalesce(v.peak, v.members_ra) IS NULL, d.z_spec_err, v.z_spec_err)
         END AS z_best_err,
    CASE WHEN v.z IS NOT NULL THEN 'review'
         WHEN iif(coalesce(v.peak, v.members_ra) IS NULL, d.z_spec, v.z_spec) IS NOT NULL
             THEN 'spectroscopic'
         WHEN n.z IS NOT NULL THEN 'known'
         WHEN iif(v.peak, p.z_phot, d.z_phot) IS NOT NULL THEN 'photometric' END AS z_best_origin,
    c.z_known,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.z_spec_err, v.z_spec_err) AS z_spec_err,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.z_spec_weighted, NULL) AS z_spec_weighted,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.sigma_v_err, v.sigma_v_err) AS sigma_v_err,
    iif(v.members_ra IS NULL, iif(v.peak, p.richness_err, d.richness_err), v.richness_err)
        AS richness_err,
    iif(v.peak, p.score, d.score) AS score,
    d.p_false_floor,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.f_cont, NULL) AS f_cont,
    iif(coalesce(v.peak, v.center_ra) IS NULL, d.center_err_arcmin, NULL) AS center_err_arcmin,
    iif(coalesce(v.peak, v.center_ra) IS NULL, d.center_offset_arcmin, v.center_offset_arcmin)
        AS center_offset_arcmin,
    CASE WHEN n.z IS NOT NULL THEN n.kpc_per_arcmin
             * iif(coalesce(v.peak, v.center_ra) IS NULL, d.center_offset_arcmin, v.center_offset_arcmin)
         WHEN coalesce(v.peak, v.center_ra, v.z) IS NULL THEN d.center_offset_kpc
         ELSE v.center_offset_kpc END AS center_offset_kpc,
    d.ambiguous,
    iif(v.peak, NULL, d.shares_members_with) AS shares_members_with,
    d.covered_fraction,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.masked_fraction, v.masked_fraction)
        AS masked_fraction,
    d.depth_mag, d.z_max,
    iif(coalesce(v.peak, v.z) IS NULL, d.density_500kpc, NULL) AS density_500kpc,
    iif(coalesce(v.peak, v.z) IS NULL, d.density_1arcmin, NULL) AS density_1arcmin,
    iif(coalesce(v.peak, v.z) IS NULL, d.flag_500kpc, NULL) AS flag_500kpc,
    iif(coalesce(v.peak, v.z) IS NULL, d.flag_1arcmin, NULL) AS flag_1arcmin,
    d.cz, d.cz_err,
    iif(coalesce(v.center_ra, v.z) IS NULL, d.r200_kpc, NULL) AS r200_kpc,
    iif(coalesce(v.center_ra, v.z) IS NULL, d.r200_kpc_err, NULL) AS r200_kpc_err,
    iif(coalesce(v.center_ra, v.z) IS NULL, d.m200_msun, NULL) AS m200_msun,
    iif(coalesce(v.center_ra, v.z) IS NULL, d.m200_msun_err, NULL) AS m200_msun_err,
    iif(v.peak, NULL, d.details) AS details,
    d.number,
    d.status AS computed_status,
    coalesce(v.peak, 1) AS peak,
    v.changes AS review, v.note AS review_note, v.warning AS review_warning,
    v.reviewer AS reviewed_by, v.created_at AS reviewed_at,
    m.match_status, m.match_catalog, m.match_name, m.match_z, m.match_offset_arcmin,
    m.match_offset_kpc, m.compared_with,
    x.flux, x.flux_err, x.flux_min_kev, x.flux_max_kev,
    d.position_err_arcsec,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.z_spec_rival, v.z_spec_rival) AS z_spec_rival,
    iif(coalesce(v.peak, v.members_ra) IS NULL, d.n_spec_rival, v.n_spec_rival) AS n_spec_rival,
    iif(v.peak, p.p_real, d.p_real) AS p_real, k.p_real_note,
    v.votes, v.n_accept, v.n_reject, v.n_unsure, v.dispute, v.settled_by,
    d.estimator, d.reason, d.r200_coverage,
    c.z_known_kind, x.luminosity, x.luminosity_err, x.luminosity_min_kev, x.luminosity_max_kev,
    x.lx_origin,
    g.central_id, g.central_probability, g.central_mag, g.central_z_spec, g.magnitude_gap
FROM detections AS d
JOIN runs AS r ON r.id = d.run_id
LEFT JOIN calibrations AS k ON k.run_id = d.run_id
LEFT JOIN candidates AS c ON r.command IN ('cluster', 'dynamics') AND c.name = d.candidate
LEFT JOIN xray AS x ON x.id = c.id
LEFT JOIN reviews AS v ON v.run_id = d.run_id AND v.number = d.number
LEFT JOIN peaks AS p ON p.run_id = d.run_id AND p.number = d.number AND p.peak = v.peak
LEFT JOIN matches AS m ON m.run_id = d.run_id AND m.number = d.number
LEFT JOIN centrals AS g ON g.run_id = d.run_id AND g.number = d.number
-- n is z_known where that stands in for z_phot: on request, or if it is spectroscopic and agrees
-- within three sigma, held between 0.0167 and 0.05 times 1 + z.
LEFT JOIN known_redshifts AS n ON n.run_id = d.run_id AND n.number = d.number AND n.z = c.z_known
    AND v.z IS NULL AND iif(coalesce(v.peak, v.members_ra) IS NULL, d.z_spec, v.z_spec) IS NULL
    AND (v.peak IS NULL AND (SELECT value FROM physics_settings WHERE name = 'prefer_z_known')
        OR c.z_known_kind = 'spectroscopic' AND abs(iif(v.peak, p.z_phot, d.z_phot) - n.z)
            <= max(0.0167 * (1 + n.z), min(0.05 * (1 + n.z),
                3 * coalesce(iif(v.peak, p.z_phot_err, d.z_phot_err), 1))));

-- Members that were measured again are stored as peak 0.
CREATE VIEW memberships AS
SELECT
    d.run_id, d.candidate, m.galaxy, m.ra, m.dec, m.probability, m.is_member,
    iif(v.center_ra IS NULL, m.center_probability, NULL) AS center_probability,
    m.separation_arcmin, m.mag, m.z_phot, m.z_spec, m.cz, m.subcluster, d.number,
    m.probability_r200
FROM detections AS d
LEFT JOIN reviews AS v ON v.run_id = d.run_id AND v.number = d.number
JOIN members AS m ON m.run_id = d.run_id AND m.number = d.number
    AND m.peak = iif(v.members_ra IS NULL, coalesce(v.peak, 1), 0);
