BEGIN TRANSACTION;
CREATE TABLE agentfn_experiences (
        key TEXT, number BIGINT, json TEXT NOT NULL, PRIMARY KEY (key, number));
INSERT INTO "agentfn_experiences" VALUES('k',2,'"The user likes tea."');
CREATE TABLE agentfn_keys (
        key TEXT PRIMARY KEY,
        holder TEXT,
        expires DOUBLE PRECISION NOT NULL DEFAULT 0,
        first_step BIGINT NOT NULL DEFAULT 1,
        last_step BIGINT NOT NULL DEFAULT 0,
        last_experience BIGINT NOT NULL DEFAULT 0);
INSERT INTO "agentfn_keys" VALUES('k',NULL,1.79821993300900483136e+09,14,15,2);
CREATE TABLE agentfn_schema (version INTEGER NOT NULL);
INSERT INTO "agentfn_schema" VALUES(1);
CREATE TABLE agentfn_steps (key TEXT, number BIGINT, json TEXT NOT NULL, PRIMARY KEY (key, number));
INSERT INTO "agentfn_steps" VALUES('k',1,'{"type":"replaced","messages":[{"role":"user","content":"你好"},{"role":"assistant","content":"Hello."}]}');
INSERT INTO "agentfn_steps" VALUES('k',2,'{"type":"turn","message":{"role":"user","content":"What is this?"}}');
INSERT INTO "agentfn_steps" VALUES('k',3,'{"type":"reply","message":{"role":"assistant","content":null,"tool_calls":[{"id":"call_1","function":{"name":"photo","arguments":"{}"},"type":"function"},{"id":"call_2","function":{"name":"add","arguments":"{}"},"type":"function"}],"reasoning":"Look first.","reasoning_source":"scripted"},"faults":{"call_2":"the call was cut off by the token limit and was not run. Send it again with shorter arguments."}}');
INSERT INTO "agentfn_steps" VALUES('k',4,'{"type":"tool_started","call_id":"call_1"}');
INSERT INTO "agentfn_steps" VALUES('k',5,'{"type":"tool_finished","call_id":"call_2","content":"Error: the call was cut off by the token limit and was not run. Send it again with shorter arguments."}');
INSERT INTO "agentfn_steps" VALUES('k',6,'{"type":"tool_finished","call_id":"call_1","content":"A dot.","images":[{"type":"image_url","image_url":{"url":"https://example.com/dot.png","detail":"auto"}}]}');
INSERT INTO "agentfn_steps" VALUES('k',7,'{"type":"reply","message":{"role":"assistant","content":"It is a dot."}}');
INSERT INTO "agentfn_steps" VALUES('k',8,'{"type":"ended","how":"completed"}');
INSERT INTO "agentfn_steps" VALUES('k',9,'{"type":"extended","messages":[{"role":"user","content":"A note."}]}');
INSERT INTO "agentfn_steps" VALUES('k',10,'{"type":"turn","message":{"role":"user","content":"And?"}}');
INSERT INTO "agentfn_steps" VALUES('k',11,'{"type":"reply","message":{"role":"assistant","content":"Second."}}');
INSERT INTO "agentfn_steps" VALUES('k',12,'{"type":"ended","how":"completed"}');
INSERT INTO "agentfn_steps" VALUES('k',13,'{"type":"turn","message":{"role":"user","content":"Add."},"template_params":{"who":"Ada"}}');
INSERT INTO "agentfn_steps" VALUES('k',14,'{"type":"replaced","messages":[{"role":"user","content":"The conversation so far was compacted. Its summary:\n\nThey spoke of a dot."},{"role":"assistant","content":"Understood."},{"role":"user","content":"Add."}],"summary":"They spoke of a dot.","turn":{"type":"turn","message":{"role":"user","content":"Add."},"template_params":{"who":"Ada"}}}');
INSERT INTO "agentfn_steps" VALUES('k',15,'{"type":"reply","message":{"role":"assistant","content":null,"tool_calls":[{"id":"call_3","function":{"name":"add","arguments":"{\"a\":1,\"b\":2}"},"type":"function"},{"id":"call_4","function":{"name":"add","arguments":"{\"a\":3,\"b\":4}"},"type":"function"}]}}');
COMMIT;
