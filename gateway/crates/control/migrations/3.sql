-- `record` is JSON, and holds the topic's subscriptions too. `version` differs with each write.
CREATE TABLE {schema}topics (
    name TEXT {bytewise} PRIMARY KEY,
    version TEXT NOT NULL,
    record TEXT NOT NULL
);
