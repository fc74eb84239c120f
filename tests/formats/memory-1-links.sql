BEGIN TRANSACTION;
CREATE TABLE agentfn_experiences (
        key TEXT, number BIGINT, json TEXT NOT NULL, PRIMARY KEY (key, number));
CREATE TABLE agentfn_keys (
        key TEXT PRIMARY KEY,
        holder TEXT,
        expires DOUBLE PRECISION NOT NULL DEFAULT 0,
        first_step BIGINT NOT NULL DEFAULT 1,
        last_step BIGINT NOT NULL DEFAULT 0,
        last_experience BIGINT NOT NULL DEFAULT 0);
INSERT INTO "agentfn_keys" VALUES('ann',NULL,1.79851760300400280957e+09,1,8,0);
INSERT INTO "agentfn_keys" VALUES('expert/f2d62431aa2577421166ed89',NULL,1.79851760301301503183e+09,1,3,0);
CREATE TABLE agentfn_links (
        parent TEXT, agent TEXT, key TEXT NOT NULL, store TEXT NOT NULL, PRIMARY KEY (parent, agent));
INSERT INTO "agentfn_links" VALUES('ann','expert','expert/f2d62431aa2577421166ed89','');
CREATE TABLE agentfn_schema (version INTEGER NOT NULL);
INSERT INTO "agentfn_schema" VALUES(1);
CREATE TABLE agentfn_steps (key TEXT, number BIGINT, json TEXT NOT NULL, PRIMARY KEY (key, number));
INSERT INTO "agentfn_steps" VALUES('ann',1,'{"type":"turn","message":{"role":"user","content":"first"}}');
INSERT INTO "agentfn_steps" VALUES('ann',2,'{"type":"reply","message":{"role":"assistant","content":null,"tool_calls":[{"id":"call_1","function":{"name":"transfer_to_billing","arguments":"{}"},"type":"function"}]}}');
INSERT INTO "agentfn_steps" VALUES('ann',3,'{"type":"tool_started","call_id":"call_1"}');
INSERT INTO "agentfn_steps" VALUES('ann',4,'{"type":"tool_finished","call_id":"call_1","content":"The conversation has been transferred. You are now the agent billing.","handoff":"billing"}');
INSERT INTO "agentfn_steps" VALUES('ann',5,'{"type":"reply","message":{"role":"assistant","content":null,"tool_calls":[{"id":"call_1","function":{"name":"expert","arguments":"{\"question\":\"first\"}"},"type":"function"}]}}');
INSERT INTO "agentfn_steps" VALUES('ann',6,'{"type":"tool_started","call_id":"call_1"}');
INSERT INTO "agentfn_steps" VALUES('expert/f2d62431aa2577421166ed89',1,'{"type":"turn","message":{"role":"user","content":"first"}}');
INSERT INTO "agentfn_steps" VALUES('expert/f2d62431aa2577421166ed89',2,'{"type":"reply","message":{"role":"assistant","content":"noted"}}');
INSERT INTO "agentfn_steps" VALUES('expert/f2d62431aa2577421166ed89',3,'{"type":"ended","how":"completed"}');
INSERT INTO "agentfn_steps" VALUES('ann',7,'{"type":"tool_finished","call_id":"call_1","content":"noted"}');
INSERT INTO "agentfn_steps" VALUES('ann',8,'{"type":"ended","how":"error"}');
COMMIT;
