DO $$
BEGIN
    -- From PostgreSQL 16 the admin is, through a keeper, a member of each login that it made.
    IF pg_has_role(session_user, 'rds_iam', 'MEMBER') THEN
        RAISE EXCEPTION 'this would make the admin a member of rds_iam, which turns its password off'
            USING HINT = 'Give the store auth: aws-iam.';
    END IF;
END
$$
