<?xml version="1.0" encoding="UTF-8"?>
<scenario name="Record two parties for as long as -d says. Only the first speaks, since sipp plays one stream a call">
  <send retrans="500"><![CDATA[
INVITE sip:ringtrue@[remote_ip]:[remote_port] SIP/2.0
Via: SIP/2.0/[transport] [local_ip]:[local_port];branch=[branch]
From: <sip:sipp@[local_ip]>;tag=[call_number]
To: <sip:ringtrue@[remote_ip]>
Call-ID: [call_id]
CSeq: 1 INVITE
Contact: <sip:sipp@[local_ip]:[local_port];transport=[transport]>;+sip.src
Require: siprec
Max-Forwards: 70
Content-Type: multipart/mixed;boundary=b
Content-Length: [len]

--b
Content-Type: application/sdp

v=0
o=- 1 1 IN IP4 [local_ip]
s=-
c=IN IP4 [media_ip]
t=0 0
m=audio [rtpstream_audio_port] RTP/AVP 0
a=sendonly
a=label:1
m=audio [rtpstream_audio_port] RTP/AVP 0
a=sendonly
a=label:2

--b
Content-Type: application/rs-metadata+xml

<recording xmlns="urn:ietf:params:xml:ns:recording:1">
<session session_id="s"><sipSessionID>recorded-[call_number]</sipSessionID></session>
<participant participant_id="a"><nameID aor="sip:alice@example.com"/></participant>
<participant participant_id="b"><nameID aor="sip:bob@example.com"/></participant>
<stream stream_id="x"><label>1</label></stream><stream stream_id="y"><label>2</label></stream>
<participantstreamassoc participant_id="a"><send>x</send></participantstreamassoc>
<participantstreamassoc participant_id="b"><send>y</send></participantstreamassoc>
</recording>
--b--
  ]]></send>
  <recv response="100" optional="true"/>
  <recv response="200" rrs="true"/>
  <send><![CDATA[
ACK [next_url] SIP/2.0
Via: SIP/2.0/[transport] [local_ip]:[local_port];branch=[branch]
[routes]
From: <sip:sipp@[local_ip]>;tag=[call_number]
To: <sip:ringtrue@[remote_ip]>[peer_tag_param]
Call-ID: [call_id]
CSeq: 1 ACK
Max-Forwards: 70
Content-Length: 0
  ]]></send>
  <nop><action><exec rtp_stream="speech.ulaw,1,0"/></action></nop>
  <pause/>
  <send retrans="500"><![CDATA[
BYE [next_url] SIP/2.0
Via: SIP/2.0/[transport] [local_ip]:[local_port];branch=[branch]
[routes]
From: <sip:sipp@[local_ip]>;tag=[call_number]
To: <sip:ringtrue@[remote_ip]>[peer_tag_param]
Call-ID: [call_id]
CSeq: 2 BYE
Max-Forwards: 70
Content-Length: 0
  ]]></send>
  <recv response="200"/>
</scenario>
