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

-- A candidate is a name at a place, to 3 arcsec: lists reuse names. The fraction is Bhaskara's
-- approximation of cos(dec), since SQLite may lack the function.
CREATE VIEW identified_detections AS
SELECT d.*, c.id AS candidate_id, c.z_known, c.z_known_kind
FROM detections AS d
LEFT JOIN candidates AS c ON c.name = d.candidate
    AND +d.run_id IN (SELECT id FROM runs WHERE command IN ('cluster', 'dynamics'))
    AND (c.ra = d.ra AND c.dec = d.dec
        OR abs(c.dec - d.dec) <= 3 / 3600.0 AND min(abs(c.ra - d.ra), 360 - abs(c.ra - d.ra))
            * (32400 - 4 * d.dec * d.dec) / (32400 + d.dec * d.dec) <= 3 / 3600.0);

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
    -- A run counts at z_spec, unless it was told to count at z_known.
    d.z_richness IS NOT NULL AND d.z_richness IS NOT d.z_spec AND v.peak IS NULL AS is_at_z_known,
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
    d.candidate_id, d.z_known, d.z_known_kind
FROM identified_detections AS d
JOIN runs AS r ON r.id = d.run_id
LEFT JOIN reviews AS v ON v.run_id = d.run_id AND v.number = d.number
LEFT JOIN peaks AS p ON p.run_id = d.run_id AND p.number = d.number AND p.peak = v.peak;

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
    z_richness <= z_complete AS volume_limited, x.m500_known_msun, x.m500_known_msun_err, k.null_sky
FROM (
    SELECT d.*, n.kpc_per_arcmin,
        CASE WHEN z_review IS NOT NULL THEN 'review'
             -- Such a peak is as good as noise, and the spectra were chosen near it.
             WHEN status IN ('unconfirmed', 'no_data') THEN iif(z_known > 0, 'known', NULL)
             WHEN is_at_z_known AND z_known > 0 THEN 'known'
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

-- The runs that `clusters` draws on: every run of `dynamics`, and each survey's latest run on all
-- the candidates. That of a removed survey counts only until there is a later one.
CREATE VIEW current_runs AS
SELECT id, command FROM runs WHERE command = 'dynamics'
UNION ALL
SELECT max(runs.id), command FROM runs JOIN surveys ON name = survey
WHERE command = 'cluster' AND json_extract(provenance, '$.at') IS NULL
GROUP BY survey
HAVING n_galaxies OR max(runs.id) = (SELECT max(id) FROM runs WHERE command = 'cluster');

-- Each candidate, with the one result that speaks for it. Photometry comes from the survey that
-- sees the largest share of the cluster, by its mask and by its depth at z_known, or else at 0.5.
-- Neither score nor z_phot has a say, so a further survey is no further chance of a false match.
-- NOT INDEXED takes the candidates in the order in which their results are stored.
CREATE VIEW chosen_results AS
SELECT c.id, r.*
FROM candidates AS c NOT INDEXED CROSS JOIN results AS r ON r.candidate = c.name AND r.run_id = (
    SELECT run_id FROM (
        SELECT run_id, max(
            -- A run on velocities has no covered_fraction, and so comes after the photometry.
            iif(status = 'no_data', -2, coalesce(1 - masked_fraction, covered_fraction, -1)
                / (1 + coalesce(z_known * z_known, 0.25) / coalesce(z_max * z_max, 0.1)))
            -- Of equals, the deeper and then the later.
            + 1e-6 * coalesce(depth_mag, 0) + 1e-12 * run_id)
        FROM identified_detections
        WHERE run_id IN (SELECT id FROM current_runs) AND candidate = c.name
            AND candidate_id = c.id))
UNION ALL
SELECT c.id, r.*
FROM candidates AS c LEFT JOIN (SELECT * FROM results LIMIT 0) AS r
WHERE NOT EXISTS (
    SELECT 1 FROM identified_detections
    WHERE run_id IN (SELECT id FROM current_runs) AND candidate = c.name AND candidate_id = c.id);

-- d is the latest measurement of the cluster's dynamics, and v its review.
CREATE VIEW clusters AS
SELECT
    r.run_id, c.name AS candidate, c.ra, c.dec,
    CASE dynamics_verdict WHEN 'accept' THEN 'confirmed' WHEN 'reject' THEN 'rejected'
        ELSE coalesce(r.status, 'unjudged') END AS status,
    r.z_phot, r.z_phot_err,
    iif(dynamics_z IS NULL, r.z_spec, d.z_spec) AS z_spec,
    iif(dynamics_z IS NULL, r.n_spec, d.n_spec) AS n_spec,
    iif(dynamics_z IS NULL, r.sigma_v, d.sigma_v) AS sigma_v,
    r.richness, r.n_members, r.p_false, r.center_ra, r.center_dec,
    CASE dynamics_origin WHEN 'review' THEN v.z WHEN 'spectroscopic' THEN d.z_spec
        ELSE iif(r.run_id, z_best, c.z_known) END AS z_best,
    CASE dynamics_origin WHEN 'review' THEN v.z_err WHEN 'spectroscopic' THEN d.z_spec_err
        ELSE z_best_err END AS z_best_err,
    coalesce(dynamics_origin, z_best_origin, iif(r.run_id IS NULL AND c.z_known, 'known', NULL))
        AS z_best_origin,
    c.z_known,
    iif(dynamics_z IS NULL, r.z_spec_err, d.z_spec_err) AS z_spec_err,
    iif(dynamics_z IS NULL, r.z_spec_weighted, d.z_spec_weighted) AS z_spec_weighted,
    iif(dynamics_z IS NULL, r.sigma_v_err, d.sigma_v_err) AS sigma_v_err,
    r.richness_err, r.score, r.p_false_floor, r.f_cont, r.center_err_arcmin, r.center_offset_arcmin,
    r.center_offset_kpc, r.ambiguous, r.shares_members_with, r.covered_fraction, r.masked_fraction,
    r.depth_mag, r.z_max, r.density_500kpc, r.density_1arcmin, r.flag_500kpc, r.flag_1arcmin, d.cz,
    d.cz_err,
    iif(coalesce(v.center_ra, v.z) IS NULL, d.r200_kpc, NULL) AS r200_kpc,
    iif(coalesce(v.center_ra, v.z) IS NULL, d.r200_kpc_err, NULL) AS r200_kpc_err,
    iif(coalesce(v.center_ra, v.z) IS NULL, d.m200_msun, NULL) AS m200_msun,
    iif(coalesce(v.center_ra, v.z) IS NULL, d.m200_msun_err, NULL) AS m200_msun_err,
    r.details, r.number, r.computed_status, r.peak,
    iif(dynamics_verdict IS NULL, coalesce(review, v.changes), v.changes) AS review,
    r.review_note, r.review_warning, r.reviewed_by, r.reviewed_at, r.match_status, r.match_catalog,
    r.match_name, r.match_z, r.match_offset_arcmin, r.match_offset_kpc, r.compared_with, x.flux,
    x.flux_err, x.flux_min_kev, x.flux_max_kev, c.position_err_arcsec, r.z_spec_rival,
    r.n_spec_rival, r.p_real, r.p_real_note, r.votes, r.n_accept, r.n_reject, r.n_unsure, r.dispute,
    r.settled_by, d.estimator,
    iif(dynamics_z IS NULL, coalesce(r.reason, 'dynamics: ' || d.reason), d.reason) AS reason,
    d.r200_coverage, c.z_known_kind, x.luminosity, x.luminosity_err, x.luminosity_min_kev,
    x.luminosity_max_kev, x.lx_origin, r.central_id, r.central_probability, r.central_mag,
    r.central_z_spec, r.magnitude_gap, r.id AS candidate_id,
    CASE dynamics_verdict WHEN 'accept' THEN 'review' WHEN 'reject' THEN NULL
        ELSE r.confirmed_by END AS confirmed_by,
    r.spec_score, r.p_false_spec, r.z_richness, r.z_complete, r.volume_limited, x.m500_known_msun,
    x.m500_known_msun_err,
    r.null_sky, (SELECT survey FROM runs WHERE id = r.run_id) AS survey,
    d.run_id AS dynamics_run_id, d.number AS dynamics_number,
    -- A survey that is too shallow for the cluster does not disagree by missing it.
    EXISTS (
        SELECT 1 FROM identified_detections AS other
        WHERE other.run_id IN (SELECT id FROM current_runs WHERE command = 'cluster')
            AND other.candidate = c.name AND other.run_id != r.run_id AND other.candidate_id = c.id
            AND CASE r.computed_status || ' ' || other.status
                WHEN 'confirmed confirmed' THEN abs(other.z_phot - r.z_phot) > 0.05 * (1 + r.z_phot)
                WHEN 'confirmed unconfirmed' THEN r.z_phot <= other.z_max
                WHEN 'unconfirmed confirmed' THEN 1 END
    ) AS surveys_disagree
FROM (
    SELECT r.*, d.run_id AS d_run_id, d.number AS d_number,
        iif(d.status = 'unconfirmed' AND d.run_id != r.run_id, NULL, d.z_spec) AS dynamics_z,
        iif(v.created_at >= r.reviewed_at OR r.votes IS NULL, v.verdict, NULL) AS dynamics_verdict,
        -- The dynamics refine a redshift. They replace none, unless that was decided in review.
        CASE WHEN z_best_origin = 'review' THEN NULL
             WHEN v.z IS NOT NULL THEN 'review'
             WHEN v.verdict = 'reject' OR d.z_spec IS NULL THEN NULL
             WHEN v.verdict = 'accept'
                 OR d.status != 'unconfirmed' AND abs(d.z_spec - z_best) <= 0.05 * (1 + z_best)
                 THEN 'spectroscopic' END AS dynamics_origin
    FROM chosen_results AS r
    LEFT JOIN detections AS d ON d.candidate = r.candidate AND d.run_id = (
        SELECT max(run_id) FROM identified_detections
        WHERE run_id IN (SELECT id FROM current_runs WHERE command = 'dynamics')
            AND candidate = r.candidate AND candidate_id = r.id AND status != 'no_data')
    LEFT JOIN reviews AS v ON v.run_id = d.run_id AND v.number = d.number
) AS r
CROSS JOIN candidates AS c ON c.id = r.id
CROSS JOIN xray AS x ON x.id = r.id
LEFT JOIN detections AS d ON d.run_id = d_run_id AND d.number = d_number
LEFT JOIN reviews AS v ON v.run_id = d_run_id AND v.number = d_number;
