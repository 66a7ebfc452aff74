<?xml version="1.0"?>
<model format="1" task="classification" rows="1000">
  <options>
    <option name="target" value="Customer.Tier"/>
    <option name="trees" value="1"/>
    <option name="loss" value="squared"/>
    <option name="search" value="sample"/>
    <option name="sample" value="50000"/>
    <option name="graft" value="plus"/>
    <option name="depth" value="4"/>
    <option name="conditions" value="true"/>
    <option name="seed" value="1"/>
  </options>
  <tables>
    <table id="t1" schema="public" name="Customer">
      <column id="c1" name="Tier" kind="text"/>
      <column id="c2" name="Id" kind="integer"/>
      <column id="c3" name="Reviewed" kind="date"/>
      <column id="c7" name="RegionId" kind="integer"/>
      <column id="c9" name="Income" kind="float"/>
    </table>
    <table id="t2" schema="public" name="Order">
      <column id="c4" name="Placed" kind="timestamp"/>
      <column id="c6" name="Id" kind="integer"/>
      <column id="c11" name="CustomerId" kind="integer"/>
      <column id="c12" name="Status" kind="text"/>
    </table>
    <table id="t3" schema="public" name="Detail">
      <column id="c5" name="OrderId" kind="integer"/>
    </table>
    <table id="t4" schema="public" name="Region">
      <column id="c8" name="Id" kind="integer"/>
      <column id="c10" name="Name" kind="text"/>
    </table>
  </tables>
  <links>
    <link id="l1" child="c5" parent="c6" unique="false"/>
    <link id="l2" child="c7" parent="c8" unique="false"/>
    <link id="l3" child="c11" parent="c2" unique="false"/>
  </links>
  <scope target="c1" key="c2" as-of="c3" times="c3 c4" label-delay="2592000">
    <borrowed-time path="up:l1" column="c4"/>
    <filter table="t2" condition="&quot;Status&quot; &lt;&gt; 'void'"/>
    <hub path="up:l2 down:l2"/>
  </scope>
  <features>
    <feature id="f1" reads="Income">
      <value reading="number">
        <ref column="c9"/>
      </value>
      <profile importance="0.46" edges="25000 40000 80000" shares="0 0.3 0.3 0.25 0.15"/>
    </feature>
    <feature id="f2" reads="Region.Name">
      <value reading="category">
        <ref path="up:l2" column="c10"/>
      </value>
      <profile importance="0.08" shares="0 0.3 0.3 0.25 0.15">
        <category value="north"/>
        <category value="south"/>
        <category value="west"/>
      </profile>
    </feature>
    <feature id="f3" reads="exists(Order) where Order.Status = 'late'">
      <aggregate reduction="exists">
        <graph path="down:l3">
          <condition comparison="eq" text="late">
            <value reading="category">
              <ref path="down:l3" column="c12"/>
            </value>
          </condition>
        </graph>
      </aggregate>
      <profile importance="0.22" edges="0.5" shares="0 0.7 0.3"/>
    </feature>
  </features>
  <inputs/>
  <class value="gold"/>
  <class value="silver"/>
  <class value="none"/>
  <is-a label="member"/>
  <is-a label="gold" parent="member"/>
  <is-a label="silver" parent="member"/>
  <is-a label="none"/>
  <trees boosted="false">
    <tree>
      <split node="1" rows="1000" feature="f3" threshold="0.5" null-passes="false"/>
      <split node="2" parent="1" side="yes" rows="700" feature="f1" threshold="12000" null-passes="false"/>
      <leaf node="3" parent="2" side="yes" rows="10" values="0.2 0.7 0.1" label="silver" probability="0.7" support="0.93"/>
      <leaf node="4" parent="2" side="no" rows="690" values="0.8 0.15 0.05" label="gold" probability="0.8"/>
      <leaf node="5" parent="1" side="no" rows="300" values="0.1 0.3 0.6" label="none" probability="0.6"/>
    </tree>
  </trees>
  <validation method="the latest 20% of the rows" rows="200">
    <score name="accuracy" value="0.755"/>
    <score name="log_loss" value="0.61"/>
    <baseline name="accuracy" value="0.55"/>
    <baseline name="log_loss" value="0.99"/>
    <confusion counts="100 4 6"/>
    <confusion counts="18 15 12"/>
    <confusion counts="7 2 36"/>
  </validation>
</model>
