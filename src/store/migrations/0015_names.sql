-- Plain names for tables and columns. `floors` (who may follow up in a thread without a mention), `concerns` (who made or
-- may decide an open request) and `lane` (an ordering key) keep theirs: a replica of release 0.1.0 that is left running
-- needs them to store the messages and clicks that reach it.
ALTER TABLE passes RENAME TO console_sessions;
ALTER TABLE rations RENAME TO rate_buckets;
ALTER TABLE turns RENAME TO socket_leases;
ALTER TABLE firings RENAME TO scheduled_runs;
ALTER TABLE knowledge_signs RENAME TO knowledge_binary_vectors;
ALTER TABLE knowledge_binary_vectors RENAME COLUMN signs TO bits;
ALTER TABLE search_segments RENAME COLUMN shelf TO corpus;
ALTER TABLE search_documents RENAME COLUMN shelf TO corpus;
