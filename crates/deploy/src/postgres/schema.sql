create schema if not exists bailiwick;

create table bailiwick.format (version integer not null);
insert into bailiwick.format values (1);

-- Each content once, by its BLAKE3 digest.
create table bailiwick.blobs (
    digest bytea primary key,
    content bytea not null
);

-- The highest number of a tier and name is live.
create table bailiwick.revisions (
    tier text not null,
    name text not null,
    number bigint not null,
    digest text not null,
    listing bytea not null,
    published timestamptz not null default now(),
    note text,
    previous bigint,
    primary key (tier, name, number)
);
