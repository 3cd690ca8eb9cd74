
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA bailiwick;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE bailiwick.blobs (
    digest bytea NOT NULL,
    content bytea NOT NULL
);

CREATE TABLE bailiwick.format (
    version integer NOT NULL
);

CREATE TABLE bailiwick.revisions (
    tier text NOT NULL,
    name text NOT NULL,
    number bigint NOT NULL,
    digest text NOT NULL,
    listing bytea NOT NULL,
    published timestamp with time zone DEFAULT now() NOT NULL,
    note text,
    previous bigint
);

COPY bailiwick.blobs (digest, content) FROM stdin;
\\xa13fda6a2a5f73fce43c3b5cd108578d3723c4369a588bae58a0ac896dff4e24	\\x66733a207b64656e793a20222a2e6b6579227d0a
\\xe0e63aa4c8e1ed796cb104d8a074e553c99fff18d140e886667013ef2780ae23	\\x6f6e650a
\\xef40086ad8a395c7a05b5f70cf2575ad187f637ad813136292cb39610694db73	\\x74776f0a
\.

COPY bailiwick.format (version) FROM stdin;
1
\.

COPY bailiwick.revisions (tier, name, number, digest, listing, published, note, previous) FROM stdin;
org	default	1	3963399730e5c0125ea48a7bac96861375d69df3f1beb457c9594cf8e0a4f18b	\\x010000005e0596ed6cfdce3c4bebd35b8d1483e1a2b479b9a43dedce39501a70ec06f48104076c69627261727900116c6962726172792f6b6e6f776c65646765001a6c6962726172792f6b6e6f776c656467652f70726963652e6d6401e0e63aa4c8e1ed796cb104d8a074e553c99fff18d140e886667013ef2780ae2304000b706f6c6963792e79616d6c01a13fda6a2a5f73fce43c3b5cd108578d3723c4369a588bae58a0ac896dff4e241400	2027-01-04 17:50:28.640258+00	one	\N
org	default	2	adc6c7ab097bad6228b882ed1709ee0a6422f1596eab74e1649ad71c72364529	\\x01000000a6672efbfb36163a7679c3f86c04ef2a7c57ddefa88919912ae2db0ca388bcc204076c69627261727900116c6962726172792f6b6e6f776c65646765001a6c6962726172792f6b6e6f776c656467652f70726963652e6d6401ef40086ad8a395c7a05b5f70cf2575ad187f637ad813136292cb39610694db7304000b706f6c6963792e79616d6c01a13fda6a2a5f73fce43c3b5cd108578d3723c4369a588bae58a0ac896dff4e241400	2027-01-04 17:50:28.68387+00	two	1
\.

ALTER TABLE ONLY bailiwick.blobs
    ADD CONSTRAINT blobs_pkey PRIMARY KEY (digest);

ALTER TABLE ONLY bailiwick.revisions
    ADD CONSTRAINT revisions_pkey PRIMARY KEY (tier, name, number);

