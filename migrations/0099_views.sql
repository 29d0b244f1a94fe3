DROP VIEW results;

-- p is the chosen peak where that is not the first. What was measured for the first alone is
-- then NULL.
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
    iif(v.peak, v.z_spec, d.z_spec) AS z_spec,
    iif(v.peak, v.n_spec, d.n_spec) AS n_spec,
    iif(v.peak, v.sigma_v, d.sigma_v) AS sigma_v,
    iif(v.peak, p.richness, d.richness) AS richness,
    iif(v.peak, v.n_members, d.n_members) AS n_members,
    iif(v.peak, p.p_false, d.p_false) AS p_false,
    coalesce(v.center_ra, iif(v.peak, p.center_ra, d.center_ra)) AS center_ra,
    coalesce(v.center_dec, iif(v.peak, p.center_dec, d.center_dec)) AS center_dec,
    coalesce(v.z, iif(v.peak, coalesce(v.z_spec, p.z_phot), coalesce(d.z_spec, d.z_phot)))
        AS z_best,
    CASE WHEN v.z IS NOT NULL THEN v.z_err
         WHEN v.peak THEN iif(v.z_spec IS NULL, p.z_phot_err, v.z_spec_err)
         ELSE iif(d.z_spec IS NULL, d.z_phot_err, d.z_spec_err) END AS z_best_err,
    CASE WHEN v.z IS NOT NULL THEN 'review'
         WHEN iif(v.peak, v.z_spec, d.z_spec) IS NOT NULL THEN 'spectroscopic'
         WHEN iif(v.peak, p.z_phot, d.z_phot) IS NOT NULL THEN 'photometric' END AS z_best_origin,
    c.z_known,
    iif(v.peak, v.z_spec_err, d.z_spec_err) AS z_spec_err,
    iif(v.peak, NULL, d.z_spec_weighted) AS z_spec_weighted,
    iif(v.peak, v.sigma_v_err, d.sigma_v_err) AS sigma_v_err,
    iif(v.peak, p.richness_err, d.richness_err) AS richness_err,
    iif(v.peak, p.score, d.score) AS score,
    d.p_false_floor,
    iif(v.peak, NULL, d.f_cont) AS f_cont,
    iif(coalesce(v.peak, v.center_ra) IS NULL, d.center_err_arcmin, NULL) AS center_err_arcmin,
    iif(coalesce(v.peak, v.center_ra) IS NULL, d.center_offset_arcmin, v.center_offset_arcmin)
        AS center_offset_arcmin,
    iif(coalesce(v.peak, v.center_ra, v.z) IS NULL, d.center_offset_kpc, v.center_offset_kpc)
        AS center_offset_kpc,
    d.ambiguous,
    iif(v.peak, NULL, d.shares_members_with) AS shares_members_with,
    d.covered_fraction,
    iif(v.peak, NULL, d.masked_fraction) AS masked_fraction,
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
    c.flux, c.flux_err, b.min_kev AS flux_min_kev, b.max_kev AS flux_max_kev,
    d.position_err_arcsec,
    iif(v.peak, v.z_spec_rival, d.z_spec_rival) AS z_spec_rival,
    iif(v.peak, v.n_spec_rival, d.n_spec_rival) AS n_spec_rival
FROM detections AS d
JOIN runs AS r ON r.id = d.run_id
LEFT JOIN candidates AS c ON r.command = 'cluster' AND c.name = d.candidate
LEFT JOIN flux_bands AS b ON b.candidate_id = c.id AND b.flux = c.flux
LEFT JOIN reviews AS v ON v.run_id = d.run_id AND v.number = d.number
LEFT JOIN peaks AS p ON p.run_id = d.run_id AND p.number = d.number AND p.peak = v.peak
LEFT JOIN matches AS m ON m.run_id = d.run_id AND m.number = d.number;
