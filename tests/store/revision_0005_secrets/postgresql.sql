CREATE TABLE agents (
    name text NOT NULL COLLATE pg_catalog."C",
    state text,
    secrets text,
    last_run bigint NOT NULL
);
CREATE TABLE alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE cluster (
    key text NOT NULL,
    root text NOT NULL
);
CREATE TABLE discarded (
    run bigint NOT NULL
);
CREATE TABLE events (
    id bigint NOT NULL,
    name text NOT NULL,
    raised double precision NOT NULL,
    payload text NOT NULL
);
CREATE SEQUENCE events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE events_id_seq OWNED BY events.id;
CREATE TABLE firings (
    id bigint NOT NULL,
    procedure text NOT NULL,
    schedule text NOT NULL,
    outcome text NOT NULL,
    due double precision NOT NULL,
    last_due double precision NOT NULL,
    times bigint NOT NULL,
    run bigint
);
CREATE SEQUENCE firings_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE firings_id_seq OWNED BY firings.id;
CREATE TABLE journal (
    journal bigint NOT NULL,
    "position" text NOT NULL COLLATE pg_catalog."C",
    entry bytea NOT NULL
);
CREATE TABLE locks (
    kind text NOT NULL,
    name text NOT NULL,
    run bigint NOT NULL
);
CREATE TABLE log (
    id bigint NOT NULL,
    run bigint NOT NULL,
    top bigint NOT NULL,
    "time" double precision NOT NULL,
    kind text NOT NULL,
    lines text NOT NULL
);
CREATE SEQUENCE log_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE log_id_seq OWNED BY log.id;
CREATE TABLE pauses (
    id bigint NOT NULL,
    procedure text NOT NULL,
    since double precision NOT NULL,
    until double precision
);
CREATE SEQUENCE pauses_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE pauses_id_seq OWNED BY pauses.id;
CREATE TABLE placements (
    run bigint NOT NULL,
    queue text NOT NULL,
    rank integer NOT NULL,
    sender text,
    host text,
    parcel bytea,
    stop bytea,
    reply bytea
);
CREATE TABLE results (
    run bigint NOT NULL,
    name text NOT NULL,
    path text NOT NULL,
    media_type text NOT NULL,
    published double precision NOT NULL,
    top bigint
);
CREATE TABLE runs (
    id bigint NOT NULL,
    parent bigint,
    top bigint,
    procedure text NOT NULL,
    agent text,
    step text,
    "row" bigint,
    status text NOT NULL,
    return_code bigint,
    exit_status bigint,
    error text,
    counters text,
    submitted double precision NOT NULL,
    started double precision,
    ended double precision,
    owner text,
    cancel_asked boolean,
    journal bigint,
    resumes bigint,
    plan text,
    stays_queued boolean,
    idempotency_key text,
    queue text,
    worker text
);
CREATE SEQUENCE runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE runs_id_seq OWNED BY runs.id;
CREATE TABLE schedules (
    procedure text NOT NULL,
    schedule text NOT NULL,
    timetable text NOT NULL,
    settled double precision NOT NULL,
    owner text NOT NULL
);
CREATE TABLE steps (
    run bigint NOT NULL,
    number integer NOT NULL,
    state text NOT NULL
);
CREATE TABLE supervisors (
    owner text NOT NULL,
    host text NOT NULL,
    expires double precision NOT NULL,
    commits bigint NOT NULL
);
CREATE TABLE taken_events (
    journal bigint NOT NULL,
    event bigint NOT NULL
);
CREATE TABLE unsent_mail (
    run bigint NOT NULL,
    owner text
);
CREATE TABLE workers (
    owner text NOT NULL,
    description text NOT NULL
);
ALTER TABLE ONLY events ALTER COLUMN id SET DEFAULT nextval('events_id_seq'::regclass);
ALTER TABLE ONLY firings ALTER COLUMN id SET DEFAULT nextval('firings_id_seq'::regclass);
ALTER TABLE ONLY log ALTER COLUMN id SET DEFAULT nextval('log_id_seq'::regclass);
ALTER TABLE ONLY pauses ALTER COLUMN id SET DEFAULT nextval('pauses_id_seq'::regclass);
ALTER TABLE ONLY runs ALTER COLUMN id SET DEFAULT nextval('runs_id_seq'::regclass);
INSERT INTO agents VALUES ('desk', '{"globals":{"&&KEPT":{"pieces":[["Zq8desk","&PW"]]}},"connections":{"sqlite OWN":"sqlite://etl:Zq8desk@"}}', '["Zq8desk"]', 1);
INSERT INTO alembic_version VALUES ('0005');
INSERT INTO events VALUES (1, 'login', 1799031889.5387292, '{"WORD":"Zq8event"}');
INSERT INTO events VALUES (2, 'spare', 1799031889.944357, '{"WORD":"Zq8spare"}');
INSERT INTO journal VALUES (3, '*', '\x87a76368616e67657382a676616c756573de0003a7676c6f62616c7381ac2626434d5f5f52455455524ea130a5686f6c647381a553484f574e82a470617468bc2e6167656e747372762f776f726b2f332f332d322e70617271756574a66d6173746572d97846494c454e414d453d484f4c442c205355464649583d4441545245432c20240a20205345474d454e543d484f4c442c20534547545950453d53302c20240a202020204649454c444e414d453d574f52442c20414c4941533d574f52442c2055534147453d413430562c204d495353494e473d4f4e2c20240aab636f6e6e656374696f6e7381aa73716c697465204f574eb673716c6974653a2f2f65746c3a5a7138676976656e40a5726573657483a7676c6f62616c7390a5686f6c647390ab636f6e6e656374696f6e7390a66c6f63616c7381a326505781a67069656365739192a85a7138676976656ea3265057a6636f756e747383a8265245434f52445301a6264c494e455301a82652454a4543545300a5636f64657384a826524554434f444500aa26464f434552524e554d00a72645584954524300a926494f52455455524e00aa6f70656e5f66696c657380a9696e5f726570656174c2a86c61756e6368657390');
INSERT INTO journal VALUES (3, 'signal[event]', '\x81a4574f5244a85a71386576656e74');
INSERT INTO journal VALUES (3, 'signal[step]', '\x82a873657175656e636501a4646f6e65de0003a6737461747573a9737563636565646564a7676c6f62616c7381ad26265349474e414c5f574f524481a67069656365739192a85a71386576656e74ad26265349474e414c5f574f5244ac6d696c6c697365636f6e647307');
INSERT INTO journal VALUES (3, 'rows[rows]', '\x82a4686f6c6482a470617468bc2e6167656e747372762f776f726b2f332f332d342e70617271756574a66d6173746572d9ce46494c454e414d453d484f4c442c205355464649583d4441545245432c20240a20205345474d454e543d484f4c442c20534547545950453d53302c20240a202020204649454c444e414d453d54454e414e542c20414c4941533d54454e414e542c2055534147453d4131562c204d495353494e473d4f4e2c20494e4645525245443d4f4e2c20240a202020204649454c444e414d453d574f52442c20414c4941533d574f52442c2055534147453d4139562c204d495353494e473d4f4e2c20494e4645525245443d4f4e2c20240aa5636f756e7402');
INSERT INTO journal VALUES (3, 'rows[1]', '\x84a6737461747573a9737563636565646564a7676c6f62616c7381a626265553454481a67069656365739192a85a71386669727374a526574f5244a372756e04ac6d696c6c697365636f6e647317');
INSERT INTO log VALUES (1, 3, 3, 1799031890.8894026, 'warning', '["the result words holds a password or token, so only an administrator can read it"]');
INSERT INTO log VALUES (2, 3, 3, 1799031890.8935335, 'result', '["words"]');
INSERT INTO log VALUES (3, 3, 3, 1799031890.9972486, 'warning', '["the result LOGGED holds a password or token, so only an administrator can read it"]');
INSERT INTO log VALUES (4, 3, 3, 1799031890.9993284, 'error', '["procedures/app/row.fex:4: (FOC90008) 1 of 2 rows failed in the step rows","    4 | -UNIX test &TENANT = a -o -e mended && echo &WORD >> used","  row 2 (TENANT=b, WORD=****): procedures/app/row.fex:4: (FOC90008) the shell line ended with status 1: test b = a -o -e mended && echo **** >> used","  called from procedures/app/job.fex:10"]');
INSERT INTO results VALUES (3, 'words', '.agentsrv/results/3/guarded-3-3.csv', 'text/csv', 1799031890.892653, 3);
INSERT INTO results VALUES (3, 'LOGGED', '.agentsrv/results/3/guarded-3-10.csv', 'text/csv', 1799031890.9985044, 3);
INSERT INTO runs VALUES (1, NULL, 1, 'app/desk', 'desk', NULL, NULL, 'succeeded', 0, NULL, NULL, NULL, 1799031888.609288, 1799031888.622281, 1799031888.6365135, '11569-67397c847c53', NULL, 1, NULL, '{"call":{"name":"procedures/app/desk.fex","procedure":"app/desk","parameters":{"&PW":"****"},"agent":"desk"},"run_time":1799031888.6082094,"resumption":null,"resumes":null,"journal":null,"idempotency_key":null,"request_digest":""}', false, NULL, NULL, NULL);
INSERT INTO runs VALUES (2, NULL, 2, 'app/desk', NULL, NULL, NULL, 'succeeded', 0, NULL, NULL, NULL, 1799031889.0865986, 1799031889.0865986, 1799031889.1065488, '11582-7db50e60c9c7', NULL, 2, NULL, '{"call":{"name":"procedures/app/desk.fex","procedure":"app/desk","parameters":{"&PW":"****"}},"run_time":1799031889.081232,"resumption":null,"resumes":null,"journal":null,"idempotency_key":null,"request_digest":""}', false, NULL, NULL, NULL);
INSERT INTO runs VALUES (4, 3, 3, 'app/row', NULL, 'rows', 1, 'succeeded', 0, NULL, NULL, NULL, 1799031890.9296846, 1799031890.9296846, 1799031890.954612, '11613-865ad72ee0b5', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO runs VALUES (5, 3, 3, 'app/row', NULL, 'rows', 2, 'failed', 1, NULL, '{"code":90008,"message":"the shell line ended with status 1: test b = a -o -e mended && echo **** >> used","file":"procedures/app/row.fex","line":4,"column":null,"callers":[]}', NULL, 1799031890.9569683, 1799031890.9569683, 1799031890.9597704, '11613-865ad72ee0b5', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO runs VALUES (3, NULL, 3, 'app/job', NULL, NULL, NULL, 'failed', 1, NULL, '{"code":90008,"message":"1 of 2 rows failed in the step rows\n  row 2 (TENANT=b, WORD=****): procedures/app/row.fex:4: (FOC90008) the shell line ended with status 1: test b = a -o -e mended && echo **** >> used","file":"procedures/app/row.fex","line":4,"column":null,"callers":[{"file":"procedures/app/job.fex","line":10,"column":3}]}', '{"rows_read":1,"rows_written":1,"rows_rejected":0}', 1799031890.354514, 1799031890.354514, 1799031890.9994223, '11613-865ad72ee0b5', NULL, 3, NULL, '{"call":{"name":"procedures/app/job.fex","procedure":"app/job","parameters":{"&PW":{"pieces":[["Zq8given","&PW"]]}}},"run_time":1799031890.3528788,"resumption":null,"resumes":null,"journal":null,"idempotency_key":null,"request_digest":""}', false, NULL, NULL, NULL);
INSERT INTO steps VALUES (3, 0, '{"name":"signal","status":"succeeded","started":1799031890.8956902,"ended":1799031890.9036365,"return_code":0,"note":"","rows":null,"rows_done":0,"rows_failed":0,"text":"STEP signal WAIT FOR EVENT ''login'' SINCE 1 HOUR"}');
INSERT INTO steps VALUES (3, 1, '{"name":"rows","status":"failed","started":1799031890.903887,"ended":1799031890.9972305,"return_code":1,"note":"1 of 2 rows failed in the step rows","rows":2,"rows_done":2,"rows_failed":1,"text":"STEP rows   RUN row FOR EACH ROW IN logins RETURNING &&USED RESULTS logged AFTER signal"}');
INSERT INTO steps VALUES (3, 2, '{"name":"use","status":"skipped","started":null,"ended":1799031890.997286,"return_code":null,"note":"rows failed","rows":null,"rows_done":0,"rows_failed":0,"text":"STEP use    COMMAND ''echo &PW &&SIGNAL_WORD >> used'' AFTER rows"}');
INSERT INTO steps VALUES (3, 3, '{"name":"tell","status":"skipped","started":null,"ended":1799031890.9973042,"return_code":null,"note":"use was skipped","rows":null,"rows_done":0,"rows_failed":0,"text":"STEP tell   TYPE ''done with &PW'' AFTER use"}');
INSERT INTO taken_events VALUES (3, 1);
SELECT pg_catalog.setval('events_id_seq', 2, true);
SELECT pg_catalog.setval('firings_id_seq', 1, false);
SELECT pg_catalog.setval('log_id_seq', 4, true);
SELECT pg_catalog.setval('pauses_id_seq', 1, false);
SELECT pg_catalog.setval('runs_id_seq', 5, true);
ALTER TABLE ONLY agents
    ADD CONSTRAINT agents_pkey PRIMARY KEY (name);
ALTER TABLE ONLY alembic_version
    ADD CONSTRAINT alembic_version_pkey PRIMARY KEY (version_num);
ALTER TABLE ONLY cluster
    ADD CONSTRAINT cluster_pkey PRIMARY KEY (key);
ALTER TABLE ONLY discarded
    ADD CONSTRAINT discarded_pkey PRIMARY KEY (run);
ALTER TABLE ONLY events
    ADD CONSTRAINT events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY firings
    ADD CONSTRAINT firings_pkey PRIMARY KEY (id);
ALTER TABLE ONLY journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (journal, "position");
ALTER TABLE ONLY locks
    ADD CONSTRAINT locks_pkey PRIMARY KEY (kind, name);
ALTER TABLE ONLY log
    ADD CONSTRAINT log_pkey PRIMARY KEY (id);
ALTER TABLE ONLY pauses
    ADD CONSTRAINT pauses_pkey PRIMARY KEY (id);
ALTER TABLE ONLY placements
    ADD CONSTRAINT placements_pkey PRIMARY KEY (run);
ALTER TABLE ONLY results
    ADD CONSTRAINT results_pkey PRIMARY KEY (run, name);
ALTER TABLE ONLY runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (procedure, schedule);
ALTER TABLE ONLY steps
    ADD CONSTRAINT steps_pkey PRIMARY KEY (run, number);
ALTER TABLE ONLY supervisors
    ADD CONSTRAINT supervisors_pkey PRIMARY KEY (owner);
ALTER TABLE ONLY taken_events
    ADD CONSTRAINT taken_events_pkey PRIMARY KEY (journal, event);
ALTER TABLE ONLY unsent_mail
    ADD CONSTRAINT unsent_mail_pkey PRIMARY KEY (run);
ALTER TABLE ONLY workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (owner);
CREATE INDEX events_by_name ON events USING btree (name, raised);
CREATE INDEX firings_by_schedule ON firings USING btree (procedure, schedule, id);
CREATE INDEX locks_by_run ON locks USING btree (run);
CREATE INDEX log_by_run ON log USING btree (run, id);
CREATE INDEX log_by_top ON log USING btree (top, id);
CREATE INDEX placements_answered ON placements USING btree (sender) WHERE (reply IS NOT NULL);
CREATE INDEX placements_to_stop ON placements USING btree (host) WHERE (stop IS NOT NULL);
CREATE INDEX placements_waiting ON placements USING btree (queue, rank, run) WHERE (parcel IS NOT NULL);
CREATE INDEX results_by_top ON results USING btree (top, run);
CREATE INDEX runs_by_agent ON runs USING btree (agent, id) WHERE (agent IS NOT NULL);
CREATE INDEX runs_by_journal ON runs USING btree (journal) WHERE (journal IS NOT NULL);
CREATE UNIQUE INDEX runs_by_key ON runs USING btree (idempotency_key) WHERE (idempotency_key IS NOT NULL);
CREATE INDEX runs_by_name ON runs USING btree (lower(substr(procedure, (length(rtrim(procedure, replace(procedure, '/'::text, ''::text))) + 1))), id);
CREATE INDEX runs_by_parent ON runs USING btree (parent, id);
CREATE INDEX runs_by_step ON runs USING btree (parent, step, id);
CREATE INDEX runs_gone_wrong ON runs USING btree (parent, id) WHERE (status = ANY (ARRAY['failed'::text, 'timed_out'::text, 'interrupted'::text, 'refused'::text]));
CREATE INDEX runs_live ON runs USING btree (procedure) WHERE (ended IS NULL);
CREATE INDEX runs_live_by_agent ON runs USING btree (agent) WHERE ((ended IS NULL) AND (agent IS NOT NULL));
CREATE INDEX runs_top_by_end ON runs USING btree (ended) WHERE (journal IS NOT NULL);
CREATE INDEX runs_top_by_name ON runs USING btree (lower(substr(procedure, (length(rtrim(procedure, replace(procedure, '/'::text, ''::text))) + 1))), id) WHERE (journal IS NOT NULL);
CREATE INDEX runs_unsuccessful ON runs USING btree (status, id) WHERE ((ended IS NOT NULL) AND (status <> 'succeeded'::text));
CREATE INDEX runs_unsuccessful_by_parent ON runs USING btree (parent, status, id) WHERE ((ended IS NOT NULL) AND (status <> 'succeeded'::text));
